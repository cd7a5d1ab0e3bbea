tests += {'file': files('perf_test.cpp', 'reader_test.cpp', 'writer_test.cpp')}

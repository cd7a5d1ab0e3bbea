tests += {'event': files('event_test.cpp', 'perf_encodings_test.cpp')}

tests += {'base': files('base_test.cpp', 'output_file_test.cpp')}

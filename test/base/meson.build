tests += {'base': files('base_test.cpp', 'table_test.cpp', 'output_file_test.cpp')}

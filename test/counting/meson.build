tests += {'counters': files('counters_test.cpp', 'counts_test.cpp', 'hardware_test.cpp', 'regions_test.cpp')}

tests += {'sampler': files('coverage_test.cpp', 'ring_buffer_test.cpp', 'sampler_test.cpp')}
tests += {'counters': files('counters_test.cpp', 'counts_test.cpp', 'hardware_test.cpp', 'regions_test.cpp')}

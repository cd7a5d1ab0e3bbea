tests += {'sampler': files('coverage_test.cpp', 'ring_buffer_test.cpp', 'sampler_test.cpp')}
tests += {'load': files('load_test.cpp')}

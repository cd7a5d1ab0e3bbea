tests += {}
tests += {'sampler': files('ring_buffer_test.cpp', 'sampler_test.cpp')}

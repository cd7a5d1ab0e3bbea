tests += {'tracepoint': files('kernel_test.cpp', 'payload_test.cpp')}

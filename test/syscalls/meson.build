tests += {'trace': files('decoding_test.cpp', 'tracer_test.cpp')}

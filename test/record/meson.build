tests += {'record': files('record_test.cpp')}

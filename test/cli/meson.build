tests += {}
tests += {'record_tool': files('record_test.cpp')}

tests += {'base': files('base_test.cpp')}

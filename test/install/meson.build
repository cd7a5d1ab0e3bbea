tests += {'install': files('install_test.cpp')}

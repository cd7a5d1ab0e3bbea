tests += {'analysis': files('profile_test.cpp')}

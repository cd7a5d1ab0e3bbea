tests += {'analysis': files('builder_test.cpp', 'profile_test.cpp', 'values_test.cpp')}

tests += {'access': files('access_test.cpp', 'truth_test.cpp')}

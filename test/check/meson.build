tests += {'check': files('known_programs_test.cpp', 'self_test_test.cpp')}

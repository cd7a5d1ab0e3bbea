tests += {'stack_counter': files('stack_counter_test.cpp')}

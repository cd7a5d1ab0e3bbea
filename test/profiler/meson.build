tests += {'profiler': files('profiler_test.cpp')}

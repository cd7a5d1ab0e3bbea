tests += {'pmu': files('pmu_test.cpp', 'wraps_test.cpp')}

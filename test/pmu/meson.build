tests += {'pmu': files('pmu_test.cpp')}

tests += {'machines': files('test_bed_test.cpp')}

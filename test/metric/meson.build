tests += {'metric': files('metric_test.cpp')}

tests += {'metric': files('metric_test.cpp', 'top_down_test.cpp')}

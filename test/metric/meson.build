tests += {'metric': files('metric_test.cpp', 'models_test.cpp', 'top_down_test.cpp')}

tests += {'export': files('formats_test.cpp', 'page_test.cpp')}

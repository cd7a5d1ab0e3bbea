tests += {'tags': files('tags_test.cpp')}

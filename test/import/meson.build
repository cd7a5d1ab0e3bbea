tests += {'import': files('import_test.cpp')}

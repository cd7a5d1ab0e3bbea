tests += {'types': files('btf_test.cpp', 'dwarf_test.cpp')}

tests += {'evlist': files('evlist_test.cpp')}
tests += {'list': files('list_test.cpp')}
tests += {'record_tool': files('record_test.cpp')}
tests += {'stat': files('stat_test.cpp')}
tests += {'script_report': files('script_report_test.cpp')}
tests += {'stacks': files('archive_test.cpp', 'names_test.cpp', 'stacks_test.cpp')}
tests += {'profiling_tools': files('diff_test.cpp', 'profile_test.cpp', 'top_test.cpp')}
tests += {'annotate': files('annotate_test.cpp')}

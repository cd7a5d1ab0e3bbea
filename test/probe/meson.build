tests += {'probe': files('finder_test.cpp', 'latency_test.cpp', 'probe_test.cpp', 'tool_test.cpp')}

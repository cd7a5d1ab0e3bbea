tests += {'machines': files(
  '../docs/markdown.cpp',
  '../docs/shell.cpp',
  'defaults_test.cpp',
  'pmu_rules_test.cpp',
  'test_bed_test.cpp',
  'whole_cpus_test.cpp',
)}

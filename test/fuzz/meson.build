tests += {'fuzz': files('replay_test.cpp', 'targets.cpp')}

executable('fuzzer', 'fuzzer.cpp', 'targets.cpp',
  link_with: test_support,
  link_args: '-fsanitize=fuzzer',
  dependencies: [libprof_internal_dep, dependency('gtest', include_type: 'system')],
  build_by_default: false)

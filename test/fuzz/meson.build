fuzz_targets = files('binary_targets.cpp', 'recording_target.cpp', 'targets.cpp', 'text_targets.cpp')
tests += {'fuzz': files('damage_test.cpp', 'replay_test.cpp', 'untrusted_test.cpp') + fuzz_targets}

executable('fuzzer', 'fuzzer.cpp', fuzz_targets,
  link_with: test_support,
  link_args: '-fsanitize=fuzzer',
  dependencies: [libprof_internal_dep, dependency('gtest', include_type: 'system')],
  build_by_default: false)

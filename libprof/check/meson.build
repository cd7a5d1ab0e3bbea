sources += files(
  'capture.cpp',
  'check.cpp',
  'counting_tests.cpp',
  'known_programs.cpp',
  'sampling_tests.cpp',
  'self_test.cpp',
  'self_test_text.cpp',
  'test_run.cpp',
)

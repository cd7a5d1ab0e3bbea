# The known programs are hidden in the shared library, which sanitized tests link.
tests += {'check': files('known_programs_test.cpp', 'self_test_test.cpp')
  + (sanitized ? files('../../libprof/check/known_programs.cpp') : [])}

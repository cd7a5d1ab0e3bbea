sources += files(
  'check.cpp',
)

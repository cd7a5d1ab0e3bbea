sources += files(
  'compare.cpp',
)

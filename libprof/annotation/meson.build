sources += files(
  'annotation.cpp',
  'data_types.cpp',
)

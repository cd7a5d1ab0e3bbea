sources += files(
  'attr.cpp',
  'cpu_list.cpp',
  'descriptor.cpp',
  'error.cpp',
  'files.cpp',
  'format.cpp',
  'text.cpp',
  'thread.cpp',
  'version.cpp',
)

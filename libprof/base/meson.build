sources += files(
  'attr.cpp',
  'caller.cpp',
  'cpu_list.cpp',
  'descriptor.cpp',
  'error.cpp',
  'files.cpp',
  'format.cpp',
  'pattern.cpp',
  'text.cpp',
  'thread.cpp',
  'version.cpp',
)

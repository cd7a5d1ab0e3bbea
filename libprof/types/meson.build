sources += files(
  'btf.cpp',
  'fields.cpp',
  'graph.cpp',
  'layout.cpp',
  'type.cpp',
  'types.cpp',
  'value.cpp',
)

sources += files(
  'btf.cpp',
  'dwarf.cpp',
  'dwarf_names.cpp',
  'fields.cpp',
  'graph.cpp',
  'layout.cpp',
  'open.cpp',
  'type.cpp',
  'types.cpp',
  'value.cpp',
)

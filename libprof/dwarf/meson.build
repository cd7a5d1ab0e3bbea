dependencies += dependency('libdw', include_type: 'system')

sources += files(
  'dwarf_file.cpp',
  'split_dwarf.cpp',
)

dependencies += dependency('libelf', include_type: 'system')

foreach option, package : {'libdeflate': 'libdeflate', 'lzma': 'liblzma', 'zstd': 'libzstd'}
  found = dependency(package, required: get_option(option), include_type: 'system')
  config.set10('LIBPROF_HAVE_' + option.to_upper(), found.found())
  dependencies += found
endforeach

sources += files(
  'build_id.cpp',
  'compression.cpp',
  'elf_file.cpp',
  'elf_headers.cpp',
  'stored_file.cpp',
)

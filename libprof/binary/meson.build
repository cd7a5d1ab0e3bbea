dependencies += [
  dependency('libelf', include_type: 'system'),
  dependency('libdw', include_type: 'system'),
]

foreach option, package : {'libdeflate': 'libdeflate', 'lzma': 'liblzma', 'zstd': 'libzstd'}
  found = dependency(package, required: get_option(option), include_type: 'system')
  config.set10('LIBPROF_HAVE_' + option.to_upper(), found.found())
  dependencies += found
endforeach

libiberty = cpp.find_library('iberty', has_headers: 'libiberty/demangle.h',
  header_args: '-DHAVE_DECL_BASENAME=1', required: get_option('libiberty'))
config.set10('LIBPROF_HAVE_LIBIBERTY', libiberty.found())
dependencies += libiberty

# The client is loaded only if a server is set, so the build needs just its header.
config.set10('LIBPROF_HAVE_DEBUGINFOD',
  cpp.has_header('elfutils/debuginfod.h', required: get_option('debuginfod')))
dependencies += cpp.find_library('dl', required: false)

sources += files(
  'binary.cpp',
  'binary_store.cpp',
  'build_id.cpp',
  'build_id_cache.cpp',
  'cache_files.cpp',
  'code_history.cpp',
  'compression.cpp',
  'demangle.cpp',
  'dwarf_file.cpp',
  'elf_binary.cpp',
  'elf_file.cpp',
  'elf_headers.cpp',
  'elf_symbols.cpp',
  'jit_binary.cpp',
  'jit_formats.cpp',
  'kallsyms.cpp',
  'kernel_binary.cpp',
  'module_binary.cpp',
  'plt.cpp',
  'search.cpp',
  'search_debug.cpp',
  'source_index.cpp',
  'split_dwarf.cpp',
  'stored_file.cpp',
  'symbol_table.cpp',
  'symbolizer.cpp',
)

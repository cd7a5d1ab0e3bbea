sources += files(
  'build_id_cache.cpp',
  'cache_files.cpp',
)

# Loaded when it is first needed, as it would bring libxml2 and ICU into every program.
config.set10('LIBPROF_HAVE_LIBARCHIVE', cpp.has_header('archive.h', required: get_option('libarchive')))

sources += files(
  'archive_pack.cpp',
  'archive_unpack.cpp',
  'tar_file.cpp',
)

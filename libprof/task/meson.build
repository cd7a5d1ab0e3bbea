libarchive = dependency('libarchive', required: get_option('libarchive'), include_type: 'system')
config.set10('LIBPROF_HAVE_LIBARCHIVE', libarchive.found())
dependencies += libarchive

sources += files(
  'archive_pack.cpp',
  'archive_unpack.cpp',
  'hit_binaries.cpp',
  'live_unwinder.cpp',
  'recorder.cpp',
  'recorder_output.cpp',
  'tar_file.cpp',
)

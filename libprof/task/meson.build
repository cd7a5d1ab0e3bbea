libarchive = dependency('libarchive', required: get_option('libarchive'), include_type: 'system')
config.set10('LIBPROF_HAVE_LIBARCHIVE', libarchive.found())
dependencies += libarchive

sources += files(
  'hit_binaries.cpp',
  'labels.cpp',
  'live_profile.cpp',
  'live_unwinder.cpp',
  'profiler.cpp',
  'profiler_events.cpp',
  'recorder.cpp',
  'recorder_output.cpp',
)

apart += {'archive': files('archive_pack.cpp', 'archive_unpack.cpp', 'tar_file.cpp')}

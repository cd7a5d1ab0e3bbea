zstd = dependency('libzstd', required: get_option('zstd'), include_type: 'system')
config.set10('LIBPROF_HAVE_ZSTD', zstd.found())
dependencies += zstd

sources += files(
  'blocks.cpp',
  'compression.cpp',
  'deferred.cpp',
  'description.cpp',
  'event_sections.cpp',
  'expanding_source.cpp',
  'features.cpp',
  'header.cpp',
  'output.cpp',
  'preamble.cpp',
  'record_queue.cpp',
  'recording.cpp',
  'recording_writer.cpp',
  'source.cpp',
  'this_machine.cpp',
)

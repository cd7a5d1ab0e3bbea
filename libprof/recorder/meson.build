sources += files(
  'hit_binaries.cpp',
  'live_unwinder.cpp',
  'recorder.cpp',
  'recorder_output.cpp',
)

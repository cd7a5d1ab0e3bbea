sources += files(
  'hit_binaries.cpp',
  'recorder.cpp',
  'recorder_output.cpp',
)

sources += files(
  'open.cpp',
  'read_folded.cpp',
  'read_pprof.cpp',
)

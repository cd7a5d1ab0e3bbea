sources += files(
  'decoder.cpp',
  'encode.cpp',
  'record.cpp',
  'sample.cpp',
  'side_band.cpp',
)

sources += files(
  'decoder.cpp',
  'encode.cpp',
  'proc_maps.cpp',
  'record.cpp',
  'sample.cpp',
  'side_band.cpp',
)

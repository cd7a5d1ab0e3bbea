sources += files(
  'decoder.cpp',
  'encode.cpp',
  'hardware_text.cpp',
  'proc_maps.cpp',
  'record.cpp',
  'sample.cpp',
  'side_band.cpp',
)

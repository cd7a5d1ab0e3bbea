sources += files(
  'header_text.cpp',
  'listing_text.cpp',
  'record_counts.cpp',
  'record_dump.cpp',
  'record_text.cpp',
)

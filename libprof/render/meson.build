sources += files(
  'record_counts.cpp',
  'record_dump.cpp',
  'record_text.cpp',
)

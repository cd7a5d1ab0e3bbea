sources += files(
  'architecture.cpp',
  'expression.cpp',
  'frame_row.cpp',
  'frame_section.cpp',
)

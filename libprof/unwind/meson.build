sources += files(
  'architecture.cpp',
  'expression.cpp',
  'frame_row.cpp',
  'frame_section.cpp',
  'rule_cache.cpp',
  'table.cpp',
  'unwinder.cpp',
  'walk.cpp',
  'walk_undescribed.cpp',
)

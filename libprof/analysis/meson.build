sources += files(
  'accumulator.cpp',
  'call_tree.cpp',
  'difference.cpp',
  'filter.cpp',
  'keys.cpp',
  'payload_keys.cpp',
  'profile.cpp',
  'table.cpp',
  'thinning.cpp',
  'waits.cpp',
)

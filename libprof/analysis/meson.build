sources += files(
  'accumulator.cpp',
  'call_tree.cpp',
  'difference.cpp',
  'filter.cpp',
  'keys.cpp',
  'merge.cpp',
  'payload_keys.cpp',
  'profile.cpp',
  'run.cpp',
  'table.cpp',
  'thinning.cpp',
  'waits.cpp',
)

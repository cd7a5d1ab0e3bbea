sources += files(
  'address_space.cpp',
  'frames.cpp',
  'machine.cpp',
  'recorded_binaries.cpp',
  'replay.cpp',
  'shortfalls.cpp',
  'stack_builder.cpp',
  'threads.cpp',
)

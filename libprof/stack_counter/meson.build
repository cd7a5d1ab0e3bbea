sources += files(
  'call_stack.cpp',
  'own_frames.cpp',
  'stack_counter.cpp',
  'stack_sums.cpp',
)

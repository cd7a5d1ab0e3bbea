sources += files(
  'command.cpp',
  'places.cpp',
  'target.cpp',
  'target_user.cpp',
  'task_times.cpp',
)

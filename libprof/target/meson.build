sources += files(
  'command.cpp',
  'exec_rules.cpp',
  'places.cpp',
  'target.cpp',
  'target_user.cpp',
  'task_times.cpp',
)

sources += files(
  'command.cpp',
  'diagnosis.cpp',
  'opener.cpp',
  'places.cpp',
  'target.cpp',
  'target_user.cpp',
)

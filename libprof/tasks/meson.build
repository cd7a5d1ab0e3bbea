sources += files(
  'address_space.cpp',
  'task_table.cpp',
)

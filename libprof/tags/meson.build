sources += files(
  'tag_watch.cpp',
  'tags.cpp',
  'thread_tags.cpp',
)

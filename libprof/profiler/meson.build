sources += files(
  'labels.cpp',
  'live_profile.cpp',
  'profiler.cpp',
  'profiler_events.cpp',
)

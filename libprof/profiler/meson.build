sources += files(
  'live_profile.cpp',
  'profiler.cpp',
  'profiler_events.cpp',
)

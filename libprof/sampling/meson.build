sources += files(
  'coverage.cpp',
  'cpu_time_meter.cpp',
  'event_choice.cpp',
  'merge_queue.cpp',
  'record_bytes.cpp',
  'ring_buffer.cpp',
  'ring_set.cpp',
  'running.cpp',
  'sampler.cpp',
  'sampling_attr.cpp',
  'sampling_events.cpp',
  'sampling_plan.cpp',
)

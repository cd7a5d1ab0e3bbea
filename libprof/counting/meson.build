sources += files(
  'count.cpp',
  'count_metrics.cpp',
  'counter_open.cpp',
  'counter_parts.cpp',
  'counter_plan.cpp',
  'counter_set.cpp',
  'counters.cpp',
  'counting_run.cpp',
  'counts.cpp',
  'keepers.cpp',
  'regions.cpp',
)

sources += files(
  'default_events.cpp',
  'diagnosis.cpp',
  'lenient_parse.cpp',
  'opener.cpp',
  'pmu_rules.cpp',
  'trial.cpp',
)

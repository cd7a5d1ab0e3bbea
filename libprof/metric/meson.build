sources += files(
  'binder.cpp',
  'built_in.cpp',
  'constants.cpp',
  'formula.cpp',
  'formula_parser.cpp',
  'listing.cpp',
  'metric.cpp',
  'packer.cpp',
  'plan.cpp',
  'statistics.cpp',
  'top_down.cpp',
)

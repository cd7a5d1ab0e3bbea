sources += files(
  'amd_tables.cpp',
  'arm_tables.cpp',
  'catalog.cpp',
  'cpu_id.cpp',
  'format.cpp',
  'intel_metrics.cpp',
  'json.cpp',
  'libpfm.cpp',
  'pmu.cpp',
  'table.cpp',
  'table_search.cpp',
  'vendor.cpp',
)

# libpfm4 is loaded when a name needs it, as relocating its tables would slow every start.
have_libpfm = cpp.has_header('perfmon/pfmlib.h', required: get_option('libpfm'))
config.set10('LIBPROF_HAVE_LIBPFM', have_libpfm)
if have_libpfm
  dependencies += cpp.find_library('dl', required: false)
endif

json = dependency('nlohmann_json', required: get_option('event_tables'), include_type: 'system')
config.set10('LIBPROF_HAVE_EVENT_TABLES', json.found())
header_only += json
config.set_quoted('LIBPROF_DATA_FOLDER', get_option('prefix') / get_option('datadir'))

subdir('vendor_tables')

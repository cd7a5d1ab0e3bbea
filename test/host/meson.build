# A program of its own, since it closes, forks and exits as no test framework would bear.
hostile_plugin = shared_module('hostile-plugin', 'plugin.cpp',
  name_prefix: '',
  dependencies: libprof_dep,
  override_options: test_options)
hostile_host = executable('hostile-host', 'host.cpp', 'random_host.cpp', 'scenarios.cpp',
  include_directories: project_root,
  dependencies: [libprof_dep, threads, cpp.find_library('dl', required: false)],
  link_depends: hostile_plugin,
  override_options: test_options)
tests += {'host': files('host_test.cpp')}

program_options = dependency('boost', modules: 'program_options', include_type: 'system')

# The tools link the static library: each then loads only the shared libraries that it calls.
cli_shared = static_library('cli',
  'shared/control.cpp',
  'shared/help.cpp',
  'shared/input.cpp',
  'shared/options.cpp',
  'shared/sampling_flags.cpp',
  'shared/supervisor.cpp',
  'shared/symbol_flags.cpp',
  'shared/target_flags.cpp',
  'shared/tool.cpp',
  'shared/values.cpp',
  include_directories: [public_headers, project_root],
  dependencies: [program_options, fmt])

tool_names = [
  'check',
  'evlist',
  'list',
  'record',
  'stat',
]
more_sources = {'stat': files('stat/comparison.cpp', 'stat/output.cpp', 'stat/settings.cpp')}
foreach name : tool_names
  tools += executable('libprof-' + name, name.underscorify() + '.cpp', more_sources.get(name, []),
    include_directories: project_root,
    link_with: cli_shared,
    dependencies: [libprof_static_dep, fmt],
    install: true)
endforeach

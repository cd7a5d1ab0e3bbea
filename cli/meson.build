program_options = dependency('boost', modules: 'program_options', include_type: 'system')

cli_shared = static_library('cli',
  'shared/analysis_flags.cpp',
  'shared/control.cpp',
  'shared/event_flags.cpp',
  'shared/filter_flags.cpp',
  'shared/help.cpp',
  'shared/input.cpp',
  'shared/manual_page.cpp',
  'shared/options.cpp',
  'shared/output.cpp',
  'shared/perf_gaps.cpp',
  'shared/profiler_flags.cpp',
  'shared/sampling_flags.cpp',
  'shared/siblings.cpp',
  'shared/supervisor.cpp',
  'shared/symbol_flags.cpp',
  'shared/target_flags.cpp',
  'shared/terminal.cpp',
  'shared/tool.cpp',
  'shared/values.cpp',
  include_directories: [public_headers, project_root],
  dependencies: [program_options, fmt])

tool_names = [
  'annotate',
  'archive',
  'buildid-cache',
  'buildid-list',
  'check',
  'diff',
  'evlist',
  'export',
  'latency',
  'list',
  'mem',
  'probe',
  'profile',
  'record',
  'report',
  'script',
  'stat',
  'top',
  'trace',
  'type',
]
more_sources = {
  'probe': files('probe/settings.cpp'),
  'profile': files('profile/summary.cpp'),
  'record': files('record/settings.cpp'),
  'stat': files('stat/comparison.cpp', 'stat/output.cpp', 'stat/settings.cpp'),
  'top': files('top/screen.cpp', 'top/view.cpp', 'top/view_text.cpp'),
}
foreach name : tool_names
  tools += executable('libprof-' + name, name.underscorify() + '.cpp', more_sources.get(name, []),
    include_directories: project_root,
    link_with: cli_shared,
    dependencies: [libprof_tool_dep, fmt],
    install: true)
endforeach

tools += executable('libprof', 'libprof.cpp',
  cpp_args: '-DLIBPROF_TOOLS="@0@"'.format(','.join(tool_names)),
  include_directories: project_root,
  link_with: cli_shared,
  dependencies: [libprof_tool_dep, fmt],
  install: true)

# Each tool writes its own manual page. The dispatcher's lists the others.
commands = []
foreach tool : tools
  commands += tool.name()
  if meson.can_run_host_binaries()
    manuals += custom_target(output: tool.name() + '.1',
      command: [tool, '--help-man'],
      depends: tool.name() == 'libprof' ? tools : [],
      capture: true,
      install: true,
      install_dir: get_option('mandir') / 'man1')
  endif
endforeach

completions = get_option('datadir') / 'bash-completion/completions'
configure_file(input: 'completion.bash', output: 'libprof.bash',
  configuration: {'COMMANDS': ' '.join(commands)},
  install_dir: completions)
foreach name : tool_names
  install_symlink('libprof-' + name, pointing_to: 'libprof.bash', install_dir: completions)
endforeach

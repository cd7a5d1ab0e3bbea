project('arm-telemetry', license: 'Apache-2.0')
fs = import('fs')
destination = get_option('datadir') / 'libprof/events' / meson.project_name()

install_subdir('data/pmu/cpu', install_dir: destination / 'data/pmu')
foreach name : ['LICENSE', 'LICENSE.md']
  if fs.is_file(name)
    install_data(name, install_dir: destination)
  endif
endforeach

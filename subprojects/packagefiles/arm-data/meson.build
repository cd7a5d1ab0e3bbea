project('arm-data', license: 'Apache-2.0')
fs = import('fs')
destination = get_option('datadir') / 'libprof/events' / meson.project_name()

install_subdir('pmu', install_dir: destination)
foreach name : ['LICENSE', 'LICENSE.md']
  if fs.is_file(name)
    install_data(name, install_dir: destination)
  endif
endforeach

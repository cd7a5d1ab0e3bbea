project('perfspect', license: 'BSD-3-Clause')
fs = import('fs')
destination = get_option('datadir') / 'libprof/events' / meson.project_name()

foreach kind : ['events', 'metrics']
  install_subdir('cmd/metrics/resources/legacy' / kind / 'x86_64/AuthenticAMD',
    install_dir: destination / kind,
    strip_directory: true)
endforeach
foreach name : ['LICENSE', 'LICENSE.md']
  if fs.is_file(name)
    install_data(name, install_dir: destination)
  endif
endforeach

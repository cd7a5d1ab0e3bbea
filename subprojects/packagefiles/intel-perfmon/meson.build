project('intel-perfmon', license: 'BSD-3-Clause')
fs = import('fs')
destination = get_option('datadir') / 'libprof/events' / meson.project_name()

# The map file has a row for each model, so it names most tables several times.
tables = ['mapfile.csv']
foreach line : fs.read('mapfile.csv').split('\n')
  row = line.split(',')
  if row.length() > 3 and row[2].endswith('.json') and '.' + row[2] not in tables
    tables += fs.is_file('.' + row[2]) ? ['.' + row[2]] : []
  endif
endforeach
foreach table : tables
  install_data(table, install_dir: destination / fs.parent(table))
endforeach
foreach name : ['LICENSE', 'LICENSE.md']
  if fs.is_file(name)
    install_data(name, install_dir: destination)
  endif
endforeach

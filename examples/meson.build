example_names = [
  'read_recording',
  'record_self',
  'sample_command',
]
examples = []
foreach name : example_names
  examples += executable(name, name + '.cpp', dependencies: libprof_dep)
endforeach

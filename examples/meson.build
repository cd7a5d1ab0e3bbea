example_names = [
  'read_recording',
]
examples = []
foreach name : example_names
  examples += executable(name, name + '.cpp', dependencies: libprof_dep)
endforeach

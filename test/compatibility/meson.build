releases = {'0.1.0': ['analysis', 'capture']}

foreach release, programs : releases
  foreach name : programs
    examples += executable(name + '-' + release.underscorify(), release / name + '.cpp',
      dependencies: libprof_dep,
      override_options: test_options)
  endforeach
endforeach
tests += {'compatibility': files('compatibility_test.cpp')}

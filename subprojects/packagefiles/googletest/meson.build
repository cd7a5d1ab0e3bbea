project('googletest', 'cpp', version: '1.12.1', default_options: ['warning_level=0', 'werror=false'])

foreach name, parts : {
  'gtest': ['googletest', 'gtest-all.cc'],
  'gtest_main': ['googletest', 'gtest_main.cc'],
  'gmock': ['googlemock', 'gmock-all.cc'],
}
  headers = include_directories('googletest/include', 'googlemock/include')
  set_variable(name + '_dep', declare_dependency(
    include_directories: headers,
    link_with: static_library(name, parts[0] / 'src' / parts[1], include_directories: [headers, parts[0]])))
endforeach

project('fmt', 'cpp', version: '9.1.0', default_options: ['warning_level=0', 'werror=false'])

fmt_dep = declare_dependency(
  include_directories: 'include',
  link_with: static_library('fmt', 'src/format.cc', include_directories: 'include', pic: true))

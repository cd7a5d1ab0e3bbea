project('consumer', 'cpp', default_options: ['cpp_std=c++20'])

executable('counting', 'counting.cpp',
  dependencies: dependency('libprof', fallback: 'libprof', default_options: ['tools=false']))

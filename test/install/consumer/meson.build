project('consumer', 'cpp', default_options: ['cpp_std=c++20'])

executable('count', 'count.cpp', dependencies: dependency('libprof', fallback: 'libprof'))

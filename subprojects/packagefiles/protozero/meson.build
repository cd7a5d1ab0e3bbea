project('protozero', version: '1.7.1')

protozero_dep = declare_dependency(include_directories: 'include')

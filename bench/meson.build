executable('decode', 'decode.cpp', dependencies: libprof_static_dep)

executable('decode', 'decode.cpp', dependencies: libprof_static_dep)
executable('unwind', 'unwind.cpp', dependencies: libprof_internal_dep)

list_calls = find_program(meson.project_source_root() / 'scripts/list-system-calls')
call_headers = {'native_calls.inc': 'asm/unistd.h'}
if host_machine.cpu_family() == 'x86_64'
  call_headers += {'i386_calls.inc': 'asm/unistd_32.h'}
endif
foreach output, header : call_headers
  configure_file(output: output, command: [list_calls, header, cpp.cmd_array()], capture: true)
endforeach

bpf = get_option('bpf').require(host_machine.cpu_family() in ['x86_64', 'aarch64'],
  error_message: 'the BPF program knows the registers of x86-64 and arm64')
libbpf = dependency('libbpf', version: '>= 1.0', required: bpf, include_type: 'system')
clang = find_program('clang', native: true, required: bpf)
has_bpf = libbpf.found() and clang.found()
config.set10('LIBPROF_HAVE_BPF', has_bpf)
if has_bpf
  # Loaded by the first Tracer, so that no other program pays for it.
  dependencies += libbpf.partial_dependency(compile_args: true, includes: true)
  # While configuring, so that the linters find the result without a build.
  bpf_object = configure_file(output: 'tracer.bpf.o',
    input: ['bpf/tracer.bpf.c', 'bpf/files.h', 'bpf/kernel.h', 'bpf/memory.h', 'bpf/protocol.h',
      'bpf/state.h', 'bpf/threads.h'],
    command: [clang, '-target', 'bpf', '-O2', '-g', '-Wall', '-Wextra',
      get_option('werror') ? '-Werror' : '-w', '-DLIBPROF_BPF_' + host_machine.cpu_family(),
      '-fdebug-compilation-dir=.', '-fdebug-prefix-map=@0@=.'.format(meson.project_source_root()),
      '-I', meson.project_source_root(), '-idirafter', libbpf.get_variable('includedir'),
      '-c', '@INPUT0@', '-o', '@OUTPUT@'])
  configure_file(input: bpf_object, output: 'tracer_object.inc',
    command: [find_program(meson.project_source_root() / 'scripts/embed'), '@INPUT@'],
    capture: true)
endif

sources += files(
  'argument_rules.cpp',
  'argument_text.cpp',
  'blocked_call.cpp',
  'bpf_program.cpp',
  'bpf_source.cpp',
  'call_text.cpp',
  'call_tracker.cpp',
  'copies.cpp',
  'numbers.cpp',
  'signature.cpp',
  'socket_address.cpp',
  'struct_rules.cpp',
  'struct_text.cpp',
  'summary.cpp',
  'tracepoint_source.cpp',
  'tracer.cpp',
  'vocabulary.cpp',
)

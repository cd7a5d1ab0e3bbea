gtest = [dependency('gtest', main: true, include_type: 'system'), dependency('gmock', include_type: 'system')]

# Unoptimised, tests compile in half the time.
test_options = ['optimization=0']

source_from_build = run_command('realpath', '--relative-to', meson.project_build_root(),
  meson.project_source_root(), check: true).stdout().strip()

test_support = static_library('test_support',
  'support/fixtures.cpp',
  'support/machines.cpp',
  'support/process.cpp',
  'support/recorded.cpp',
  include_directories: [public_headers, project_root],
  cpp_args: '-DLIBPROF_SOURCE_FROM_BUILD="@0@"'.format(source_from_build),
  dependencies: gtest,
  override_options: test_options)

# Each folder adds entries: the name of a test program, and its sources.
tests = {}
foreach folder : layers + ['cli', 'compatibility', 'docs', 'fuzz', 'install']
  subdir(folder)
endforeach

foreach name, test_sources : tests
  program = executable(name + '_test', test_sources,
    link_with: test_support,
    dependencies: [libprof_internal_dep, gtest],
    override_options: test_options)
  test(name, program, depends: tools + manuals + examples, timeout: 600,
    suite: name == 'install' ? 'installing' : [])
endforeach

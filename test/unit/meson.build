unit_dep = declare_dependency(
  link_whole: static_library('unit-main', 'main.c', include_directories: top_include,
                             dependencies: check_dep),
  dependencies: check_dep,
)

# Each NAME_test.c defines add_tests() and becomes a program of its own.
daemon_unit_tests = [
  'access',
  'command_line',
  'filters',
  'growth',
  'history',
  'intake',
  'peak',
  'perf_map',
  'report',
  'report_names',
  'seccomp',
  'shard_merge',
  'text',
  'text_file',
  'translator',
  'trends',
  'units',
]
if host_machine.cpu_family() == 'x86_64'
  daemon_unit_tests += 'detour'
endif

foreach name : daemon_unit_tests
  test(name, executable(name + '_test', name + '_test.c',
                        dependencies: [unit_dep, daemon_dep]),
       suite: 'unit', timeout: 300)
endforeach

# The tests of the file formats share a sample profile, and read the files in test/data.
foreach name : ['merge', 'pprof', 'recording']
  test(name, executable(name + '_test', name + '_test.c', 'sample_profile.c',
                        c_args: '-DTEST_DATA="@0@"'.format(meson.project_source_root() / 'test/data'),
                        dependencies: [unit_dep, daemon_dep]),
       suite: 'unit', timeout: 300)
endforeach

test('sampling', executable('sampling_test', 'sampling_test.c', link_with: core_library,
                            dependencies: [unit_dep, client_internals, daemon_dep]),
     suite: 'unit', timeout: 300)

subdir('client')
subdir('inspect')

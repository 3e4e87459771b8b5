# Each NAME_test.c defines add_tests() and becomes a program of its own.
daemon_unit_tests = [
  'history',
  'intake',
  'report',
  'report_names',
  'text',
  'text_file',
  'translator',
  'trends',
  'units',
]

foreach name : daemon_unit_tests
  test(name, executable(name + '_test', name + '_test.c', 'main.c',
                        dependencies: [check_dep, daemon_dep]),
       suite: 'unit', timeout: 300)
endforeach

# The tests of the file formats share a sample profile, and read the files in test/data.
foreach name : ['merge', 'pprof', 'recording']
  test(name, executable(name + '_test', name + '_test.c', 'sample_profile.c', 'main.c',
                        c_args: '-DTEST_DATA="@0@"'.format(meson.project_source_root() / 'test/data'),
                        dependencies: [check_dep, daemon_dep]),
       suite: 'unit', timeout: 300)
endforeach

# These take only the client sources that they need, so that the library's constructor never runs.
test('sampling', executable('sampling_test', 'sampling_test.c', 'main.c',
                            files('../../client/core/sampler.c'),
                            dependencies: [check_dep, client_internals, daemon_dep]),
     suite: 'unit', timeout: 300)

# `./dev test` also runs the suite `threads` under ThreadSanitizer.
foreach name, sources : {
  'block_order': ['block_order.c', 'block_table.c', 'system.c'],
  'live_set': ['block_order.c', 'block_table.c', 'live_set.c', 'lock.c', 'system.c'],
  'lock': ['lock.c', 'system.c'],
  'ring': [],
}
  paths = []
  foreach source : sources
    paths += files('../../client/core' / source)
  endforeach
  test(name, executable(name + '_test', name + '_test.c', 'main.c', paths,
                        dependencies: [check_dep, client_internals]),
       suite: ['unit', 'threads'], timeout: 300)
endforeach

# The model of exact heaps that the end-to-end tests run, here for the sanitizers' sake.
test('exact_model', executable('exact_model', '../e2e/api/programs/exact_model.c',
                               include_directories: '../e2e/support/programs',
                               link_with: core_library, dependencies: client_internals),
     args: ['compare_with_model', '0'], suite: ['unit', 'threads'], timeout: 300)

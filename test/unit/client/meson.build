# `./dev test` also runs the suite `threads` under ThreadSanitizer.
foreach name : ['block_order', 'live_set', 'lock', 'ring']
  test(name, executable(name + '_test', name + '_test.c', link_with: core_library,
                        dependencies: [unit_dep, client_internals]),
       suite: ['unit', 'threads'], timeout: 300)
endforeach

# The model of exact heaps that the end-to-end tests run, here for the sanitizers' sake.
test('exact_model', executable('exact_model', '../../e2e/api/programs/exact_model.c',
                               include_directories: '../../e2e/support/programs',
                               link_whole: started_core, dependencies: client_internals),
     args: ['compare_with_model', '0'], suite: ['unit', 'threads'], timeout: 300)

foreach name : ['channel', 'recorder', 'session']
  test(name, executable(name + '_test', name + '_test.c', 'mock_daemon.c',
                        link_with: core_library, dependencies: [unit_dep, client_internals]),
       suite: 'unit', timeout: 300)
endforeach

plugin = shared_module('redirect_plugin', 'redirect_plugin.c', link_args: '-Wl,-z,now',
                       override_options: ['b_sanitize=none'])
test('redirect', executable('redirect_test', 'redirect_test.c',
                            c_args: '-DPLUGIN="@0@"'.format(plugin.full_path()),
                            link_with: loader_library, dependencies: [unit_dep, client_internals]),
     depends: plugin, suite: 'unit', timeout: 300)
# Without -fPIC it would get a copy of `_r_debug`, which the loader does not keep current.
test('module_list', executable('module_list_test', 'module_list_test.c',
                               c_args: ['-fPIC', '-DPLUGIN="@0@"'.format(plugin.full_path())],
                               link_with: loader_library, dependencies: [unit_dep, client_internals]),
     depends: plugin, suite: 'unit', timeout: 300)

if '-DHEAPTAP_CACHED_UNWINDER' in client_args
  foreach name : ['cfi', 'rule']
    test(name, executable(name + '_test', name + '_test.c', link_with: core_library,
                          dependencies: [unit_dep, client_internals]),
         suite: 'unit', timeout: 300)
  endforeach
endif

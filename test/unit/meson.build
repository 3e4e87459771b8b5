# Each NAME_test.c defines add_tests() and becomes a program of its own.
daemon_unit_tests = [
  'units',
]

foreach name : daemon_unit_tests
  test(name, executable(name + '_test', name + '_test.c', 'main.c',
                        dependencies: [check_dep, daemon_dep]),
       suite: 'unit', timeout: 300)
endforeach

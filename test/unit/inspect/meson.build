foreach name : [
  'account',
  'space',
]
  test(name, executable(name + '_test', name + '_test.c', '../main.c',
                        dependencies: [check_dep, daemon_dep]),
       suite: 'unit', timeout: 300)
endforeach

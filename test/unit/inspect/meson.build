foreach name : [
  'account',
  'smaps',
  'space',
]
  test(name, executable(name + '_test', name + '_test.c',
                        dependencies: [unit_dep, daemon_dep]),
       suite: 'unit', timeout: 300)
endforeach

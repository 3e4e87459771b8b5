if get_option('tools')
  subdir('bench')
endif

check_dep = dependency('check', required: get_option('tests'))
if not check_dep.found() or not get_option('tools')
  subdir_done()
endif

subdir('unit')
subdir('fuzz')
subdir('e2e')

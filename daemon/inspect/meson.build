daemon_sources += files(
  'page_set.c',
  'residency.c',
  'space.c',
)

subdir('jemalloc')
subdir('glibc')

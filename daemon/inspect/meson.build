daemon_sources += files(
  'account.c',
  'modules.c',
  'owners.c',
  'page_set.c',
  'ranges.c',
  'residency.c',
  'shares.c',
  'space.c',
  'thread_stacks.c',
)

subdir('jemalloc')
subdir('glibc')

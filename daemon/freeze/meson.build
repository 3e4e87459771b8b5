daemon_sources += files(
  'freeze.c',
  'registers.c',
  'threads.c',
)

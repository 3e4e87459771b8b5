daemon_sources += files(
  'process.c',
  'registry.c',
  'rights.c',
)

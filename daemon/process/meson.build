daemon_sources += files(
  'descriptor.c',
  'process.c',
  'registry.c',
  'rights.c',
)

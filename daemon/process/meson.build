daemon_sources += files(
  'descriptor.c',
  'command_line.c',
  'process.c',
  'registry.c',
  'rights.c',
)

daemon_sources += files(
  'descriptor.c',
  'command_line.c',
  'memory_limits.c',
  'process.c',
  'registry.c',
  'rights.c',
)

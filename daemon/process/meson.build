daemon_sources += files(
  'descriptor.c',
  'command_line.c',
  'executable.c',
  'maps.c',
  'memory_limits.c',
  'pagemap.c',
  'process.c',
  'registry.c',
  'rights.c',
  'status.c',
  'thread_stop.c',
)

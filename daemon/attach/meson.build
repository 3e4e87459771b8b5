daemon_sources += files(
  'custom_allocators.c',
  'python.c',
)

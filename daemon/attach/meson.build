daemon_sources += files(
  'access.c',
  'attach_calls.c',
  'custom_allocators.c',
  'filters.c',
  'namespace_socket.c',
  'payload.c',
  'python.c',
  'thread_stop.c',
)

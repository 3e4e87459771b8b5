daemon_sources += files(
  'budget.c',
  'client.c',
  'control.c',
  'endpoint.c',
  'launch.c',
  'listener.c',
  'server.c',
  'session.c',
  'session_config.c',
  'targets.c',
  'wire.c',
)
daemon_deps += dependency('libevent_core')

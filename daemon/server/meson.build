daemon_sources += files(
  'socket/endpoint.c',
  'socket/listener.c',
  'socket/wire.c',
  'session/client.c',
  'session/config.c',
  'session/jobs.c',
  'session/polling.c',
  'session/session.c',
  'session/targets.c',
  'budget.c',
  'control.c',
  'heap_totals.c',
  'launch.c',
  'main_loop.c',
  'server.c',
)
daemon_deps += dependency('libevent_core')

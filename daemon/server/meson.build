daemon_deps += dependency('libevent_core')
daemon_sources += files(
  'archive.c',
  'client.c',
  'feed.c',
  'intake.c',
  'launch.c',
  'listener.c',
  'module_files.c',
  'process.c',
  'recording_file.c',
  'rights.c',
  'roster.c',
  'session.c',
  'targets.c',
  'update.c',
  'wire.c',
)

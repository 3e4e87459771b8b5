daemon_sources += files(
  'walk.c',
)

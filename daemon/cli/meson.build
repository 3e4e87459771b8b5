daemon_sources += files(
  'options.c',
)

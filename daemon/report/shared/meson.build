daemon_sources += files(
  'wording.c',
)

daemon_sources += files(
  'history.c',
  'profile.c',
  'tally.c',
)

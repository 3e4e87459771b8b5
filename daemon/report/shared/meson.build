daemon_sources += files(
  'growth_wording.c',
  'wording.c',
)

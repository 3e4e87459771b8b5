daemon_sources += files(
  'growth_wording.c',
  'resident_wording.c',
  'wording.c',
)

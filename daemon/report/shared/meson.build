daemon_sources += files(
  'growth_wording.c',
  'leak_wording.c',
  'resident_wording.c',
  'wording.c',
)

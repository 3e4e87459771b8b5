daemon_sources += files(
  'answer_wording.c',
  'growth_wording.c',
  'leak_wording.c',
  'resident_wording.c',
  'wording.c',
)

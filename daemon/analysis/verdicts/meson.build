daemon_sources += files(
  'diff.c',
  'findings.c',
  'growth.c',
  'notices.c',
  'suspects.c',
  'trends.c',
  'wording.c',
)

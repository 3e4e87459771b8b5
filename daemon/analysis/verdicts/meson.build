daemon_sources += files(
  'diff.c',
  'diff_ranking.c',
  'findings.c',
  'growth.c',
  'notices.c',
  'suspects.c',
  'trends.c',
  'unseen.c',
)

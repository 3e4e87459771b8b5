daemon_sources += files(
  'diff.c',
  'diff_ranking.c',
  'findings.c',
  'growth.c',
  'holding.c',
  'notices.c',
  'resident.c',
  'suspects.c',
  'tracks.c',
  'trends.c',
  'turnover.c',
  'unseen.c',
)

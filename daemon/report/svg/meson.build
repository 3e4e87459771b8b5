daemon_sources += files(
  'diff.c',
  'picture.c',
  'svg.c',
)

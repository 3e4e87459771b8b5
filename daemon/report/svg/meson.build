daemon_sources += files(
  'diff.c',
  'flame.c',
  'picture.c',
  'svg.c',
)

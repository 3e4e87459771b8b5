daemon_sources += files(
  'base.c',
  'extent.c',
  'forest.c',
  'leaf.c',
  'reader.c',
  'tcache.c',
  'walk.c',
)

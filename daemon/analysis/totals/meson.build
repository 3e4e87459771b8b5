daemon_sources += files(
  'activity.c',
  'call_tree.c',
  'flame.c',
  'footprint.c',
  'ranking.c',
  'weights.c',
)

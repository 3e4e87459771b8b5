daemon_sources += files(
  'activity.c',
  'call_tree.c',
  'flame.c',
  'footprint.c',
  'groups.c',
  'ranking.c',
  'resident_timeline.c',
  'weights.c',
)

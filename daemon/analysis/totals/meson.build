daemon_sources += files(
  'activity.c',
  'call_tree.c',
  'flame.c',
  'footprint.c',
  'groups.c',
  'own_code.c',
  'ranking.c',
  'resident_timeline.c',
  'shown_site.c',
  'weights.c',
)

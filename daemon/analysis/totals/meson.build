daemon_sources += files(
  'call_tree.c',
  'flame.c',
  'ranking.c',
  'weights.c',
)

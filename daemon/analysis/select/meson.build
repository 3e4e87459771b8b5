daemon_sources += files(
  'display_frames.c',
  'filter.c',
  'function_name.c',
  'holders.c',
  'own_peak.c',
  'replay.c',
  'selection.c',
)

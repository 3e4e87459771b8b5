daemon_sources += files(
  'accounts.c',
  'derived.c',
  'display_frames.c',
  'filter.c',
  'function_name.c',
  'holders.c',
  'own_peak.c',
  'replay.c',
  'resident_view.c',
  'scan_view.c',
  'selection.c',
)

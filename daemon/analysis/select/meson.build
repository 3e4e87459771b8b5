daemon_sources += files(
  'display_frames.c',
  'filter.c',
  'function_name.c',
  'replay.c',
  'selection.c',
)

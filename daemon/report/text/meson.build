daemon_sources += files(
  'diff.c',
  'leaks.c',
  'resident.c',
  'resident_opening.c',
  'summary.c',
  'terminal.c',
  'terminal_frames.c',
  'text.c',
  'tree.c',
  'trends.c',
)

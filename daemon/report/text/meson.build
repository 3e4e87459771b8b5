daemon_sources += files(
  'diff.c',
  'summary.c',
  'terminal.c',
  'terminal_frames.c',
  'text.c',
  'tree.c',
  'trends.c',
)

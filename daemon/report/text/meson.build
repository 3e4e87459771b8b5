daemon_sources += files(
  'answers.c',
  'diff.c',
  'leaks.c',
  'resident.c',
  'resident_opening.c',
  'terminal.c',
  'terminal_frames.c',
  'text.c',
  'tree.c',
  'trends.c',
)

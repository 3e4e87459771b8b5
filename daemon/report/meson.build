daemon_sources += files(
  'call_tree.c',
  'escape.c',
  'filter.c',
  'flame.c',
  'folded.c',
  'formats.c',
  'frames.c',
  'function_name.c',
  'html.c',
  'notices.c',
  'pprof.c',
  'ranking.c',
  'selection.c',
  'summary.c',
  'svg.c',
  'terminal.c',
  'text.c',
  'wording.c',
)

subdir('viewer')

daemon_sources += files(
  'flamegraph.c',
  'input.c',
  'options.c',
  'outputs.c',
  'report.c',
)

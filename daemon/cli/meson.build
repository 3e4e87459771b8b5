daemon_sources += files(
  'flamegraph.c',
  'input.c',
  'closing.c',
  'options.c',
  'program.c',
  'record.c',
  'settings.c',
  'outputs.c',
  'report.c',
)

daemon_sources += files(
  'array.c',
  'error.c',
  'memory.c',
  'output_file.c',
  'table.c',
  'units.c',
)

daemon_sources += files(
  'array.c',
  'error.c',
  'escape.c',
  'json.c',
  'memory.c',
  'options.c',
  'output_file.c',
  'phrase.c',
  'table.c',
  'temporary_folder.c',
  'text_file.c',
  'units.c',
)

daemon_sources += files(
  'blocks.c',
  'intake.c',
  'module_files.c',
  'names.c',
  'prefetch.c',
  'update.c',
)

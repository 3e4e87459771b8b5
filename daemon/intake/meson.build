daemon_sources += files(
  'blocks.c',
  'file_pool.c',
  'intake.c',
  'module_files.c',
  'names.c',
  'prefetch.c',
  'update.c',
)

daemon_sources += files(
  'blocks.c',
  'file_pool.c',
  'inherit.c',
  'intake.c',
  'module_files.c',
  'names.c',
  'peak.c',
  'prefetch.c',
  'samples.c',
  'scans.c',
  'sites.c',
  'update.c',
)

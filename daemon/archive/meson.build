daemon_sources += files(
  'archive.c',
  'inspector.c',
  'job.c',
  'recording_file.c',
  'translator.c',
  'worker.c',
)

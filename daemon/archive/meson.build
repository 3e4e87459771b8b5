daemon_sources += files(
  'archive.c',
  'distribution.c',
  'generated_code.c',
  'inspector.c',
  'job.c',
  'recording_file.c',
  'translator.c',
  'worker.c',
)

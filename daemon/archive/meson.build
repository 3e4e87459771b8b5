daemon_sources += files(
  'archive.c',
  'recording_file.c',
  'translator.c',
)

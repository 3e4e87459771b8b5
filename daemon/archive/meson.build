daemon_sources += files(
  'archive.c',
  'feed.c',
  'recording_file.c',
)

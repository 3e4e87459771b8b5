daemon_sources += files(
  'account.c',
  'history.c',
  'input.c',
  'load.c',
  'merge.c',
  'nameless.c',
  'pprof_fields.c',
  'pprof_reader.c',
  'profile.c',
  'prune.c',
  'recording_decode.c',
  'recording_encode.c',
  'recording_reader.c',
  'recording_writer.c',
  'scan.c',
  'tally.c',
)
daemon_deps += dependency('zlib')

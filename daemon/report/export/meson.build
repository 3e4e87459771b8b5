daemon_sources += files(
  'folded.c',
  'json.c',
  'json_writer.c',
  'perfetto.c',
  'perfetto_packets.c',
  'pprof.c',
)

daemon_sources += files(
  'folded.c',
  'json.c',
  'perfetto.c',
  'perfetto_packets.c',
  'pprof.c',
)

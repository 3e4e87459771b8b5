daemon_sources += files(
  'pprof.c',
)

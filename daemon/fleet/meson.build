# These go into heaptapd alone: loading libcurl would slow the start of every heaptap command.
fleet_deps = [dependency('libevent_extra'), dependency('libcurl')]
fleet_sources = files(
  'access.c',
  'census.c',
  'connections.c',
  'copier.c',
  'fleet.c',
  'http.c',
  'ledger.c',
  'metrics.c',
  'pages.c',
  'parcels.c',
  'push.c',
  'reader.c',
  'scope.c',
  'scrape.c',
  'secret.c',
  'sender.c',
  'standing.c',
)

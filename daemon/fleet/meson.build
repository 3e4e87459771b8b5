# These go into heaptapd alone: loading libcurl would slow the start of every heaptap command.
fleet_deps = [dependency('libevent_extra'), dependency('libcurl')]
fleet_sources = files(
  'shared/aggregator.c',
  'shared/collector.c',
  'shared/deltas.c',
  'shared/secret.c',
  'push/batches.c',
  'push/push.c',
  'push/sender.c',
  'http/access.c',
  'http/connections.c',
  'http/http.c',
  'http/metrics.c',
  'http/pages.c',
  'http/peer.c',
  'http/scope.c',
  'http/scrape.c',
  'fleet.c',
  'standing.c',
)

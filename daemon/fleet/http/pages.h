// The lists of what is being profiled: an index for people, and targets for scrapers.
#pragma once

#include <stdio.h>

#include "daemon/server/server.h"

void pages_write_index(FILE *stream, const struct server *server);

// Prometheus's HTTP service discovery, with a target for each process name and heap. `host` is the
// address by which the caller reached us.
void pages_write_targets(FILE *stream, const struct server *server, const char *host);

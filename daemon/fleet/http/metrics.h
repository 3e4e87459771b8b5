// Prometheus's text format: each heap's totals, what was lost, and what the daemon costs.
#pragma once

#include <stdio.h>

#include "daemon/fleet/http/resident_totals.h"
#include "daemon/fleet/push/sender.h"
#include "daemon/server/server.h"

// `sender` may be NULL.
void metrics_write(FILE *stream, const struct server *server,
                   const struct resident_totals *resident, struct sender *sender);

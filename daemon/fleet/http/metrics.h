// Prometheus's text format: each heap's totals, what was lost, and what the daemon costs.
#pragma once

#include <stdio.h>

#include "daemon/fleet/push/push.h"

// `push` may be NULL.
void metrics_write(FILE *stream, const struct server *server, struct push *push);

// The read-only HTTP server: profiles for pprof and scrapers, HTML reports, metrics and lists.
#pragma once

#include "daemon/fleet/http/access.h"
#include "daemon/fleet/push/sender.h"
#include "daemon/fleet/shared/aggregator.h"

struct http;

// `sender` may be NULL. It and the options must outlive the server.
int http_create(struct http **created, struct server *server, struct aggregator *aggregator,
                struct sender *sender, const struct http_options *options, struct error *error);

// The aggregator must have been drained.
void http_destroy(struct http *http);

// When the oldest request that is still to be answered came, or UINT64_MAX.
uint64_t http_oldest_request_time(const struct http *http);

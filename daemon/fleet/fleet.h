// What heaptapd does for a fleet: it keeps a standing session, and hands what all of its sessions
// learn to a profile store.
//
//     sessions -> collector -> aggregator (a thread) -> scrape -> http <- connections, access
//        |                        `-> push -> batches -> sender (a thread) -> Pyroscope
//        `-> heap totals -> metrics, pages -> http
#pragma once

#include "daemon/fleet/http/access.h"
#include "daemon/fleet/push/push.h"

struct fleet_options {
    uint64_t max_memory;
    const Control__Settings *standing; // NULL for no standing session
    struct http_options http;
    struct push_options push;
};

// server_run(), with all that the options ask for.
int fleet_run(struct endpoint *endpoint, const struct fleet_options *options);

// What heaptapd does for a fleet: it keeps a standing session, and hands what all of its sessions
// learn to a profile store.
//
//     sessions -> collector -> aggregator (a thread) -> scrape -> http <- connections, access
//        |                     `-> batches -> push -> sender (a thread) -> Pyroscope
//        `-> heap_totals_list -> metrics, pages -> http
#pragma once

#include "daemon/fleet/http/http.h"
#include "daemon/fleet/push/push.h"
#include "daemon/fleet/standing.h"

// The context of FLEET_HOOKS. The caller zeroes it and sets the options.
struct fleet {
    const Control__Settings *standing_settings; // NULL for no standing session
    struct http_options http_options;
    struct push_options push_options;

    struct aggregator *aggregator;
    struct standing *standing;
    struct http *http;
    struct push *push;
};

extern const struct server_hooks FLEET_HOOKS;

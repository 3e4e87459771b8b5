// Bounds the number of HTTP connections and the time that each may take. libevent 2.1 has only a
// limit on silence, which a client that sends a byte now and then never reaches.
#pragma once

#include <event2/http.h>

#include "daemon/base/array.h"

struct connections {
    struct evconnlistener *listener;
    ARRAY(struct connection *) open;
};

// From now on each connection has a few seconds to make its request, and no more are accepted
// while many are open. It must not move.
void connections_watch(struct connections *connections, struct evhttp *server,
                       struct evconnlistener *listener);

// Call it just before evhttp_free().
void connections_stop(struct connections *connections);

// Replaces the time that the request's connection has left; NULL is no limit. Closing a connection
// frees its request, so one that is still being worked on must have no limit.
void connections_set_timeout(struct connections *connections, struct evhttp_request *request,
                             const struct timeval *timeout);

// The daemon's socket, and the files beside it.
#pragma once

#include "common/presence.h"
#include "daemon/base/error.h"

struct endpoint {
    struct runtime_paths paths;
    int lock; // makes the socket one daemon's
    int socket;
};

// The paths for --socket, else for HEAPTAP_SOCKET, else the defaults. `option` may be NULL.
int endpoint_find_paths(struct runtime_paths *paths, const char *option, struct error *error);

// Replaces a stale socket. Fails with -EADDRINUSE if another daemon is there.
int endpoint_open(struct endpoint *endpoint, const struct runtime_paths *paths,
                  struct error *error);

// Says whether new processes should report to the daemon as they start.
void endpoint_set_standing(const struct endpoint *endpoint, bool is_standing);

// Removes the files and gives up the lock. The socket's descriptor is the caller's to close.
void endpoint_remove(struct endpoint *endpoint);

// What a stub is sent when it calls: the request, and the libraries that its process lacks.
#pragma once

#include "daemon/attach/payload.h"
#include "daemon/attach/steps/plan.h"

// Processes that need the same libraries share one copy of them.
struct bundle {
    bool has_shim;
    const char *python;
    struct payload payload;
    int status;
    struct error error;
};

struct handover {
    const char *shim, *session_socket;
    struct session_id session;

    ARRAY(struct bundle) bundles;
};

// Copies the files that a plan needs, which takes a while.
void handover_prepare(struct handover *handover, const struct attach_plan *plan);

int handover_send(struct handover *handover, int socket, const struct attach_plan *plan,
                  struct error *error);

// Passes a process's connection on to the daemon.
void handover_forward(int daemon, int connection);

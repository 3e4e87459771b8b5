// Accepts connections, and reads each one's first message without waiting on any of them: a
// client's hello, or a control request.
#pragma once

#include <event2/event.h>

#include "daemon/server/session/client.h"

// A control request that has arrived whole. The handler may take `socket` and `file`, by setting
// them to -1.
struct control_request {
    int socket;
    int file; // came with the request, or -1
    const struct rights *rights;
    const uint8_t *bytes;
    size_t size;
};

struct listener_handlers {
    void (*on_hello)(void *context, struct pending_client *pending); // may take its socket likewise
    void (*on_mismatch)(void *context, const struct process *process, uint32_t version);
    void (*on_request)(void *context, struct control_request *incoming); // may be NULL
    void *context;
};

// Takes a listening socket.
struct listener *listener_create(struct event_base *base, int socket,
                                 const struct listener_handlers *handlers);
void listener_destroy(struct listener *listener);

// An event base whose timers are precise, with the process's limit on descriptors raised.
struct event_base *listener_create_base(void);

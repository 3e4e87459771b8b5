// Accepts connections, and reads each one's first message without waiting on any of them: a
// client's hello, or a control request.
#pragma once

#include <event2/event.h>

#include "daemon/process/process.h"
#include "daemon/process/rights.h"

// A process that has said hello, and waits for its session config. The handler may take `socket`.
struct pending_client {
    int socket;       // -1 if it had to be closed, for lack of descriptors
    uint32_t version; // the rest of a hello is read only for STREAM_VERSION
    uint32_t hello_flags;
    uint32_t obstacle; // why it will not join, if it has only come to say so
    struct process process;
    const struct rights *rights;
};

// A control request that has arrived whole. The handler may take `socket` and `file`.
struct control_request {
    int socket;
    int file; // came with the request, or -1
    const struct rights *rights;
    const uint8_t *bytes;
    size_t size;
    pid_t pid; // the sender's
};

struct listener_handlers {
    void (*on_hello)(void *context, struct pending_client *pending);
    void (*on_request)(void *context, struct control_request *incoming); // may be NULL
    void *context;
};

// Takes a listening socket.
struct listener *listener_create(struct event_base *base, int socket,
                                 const struct listener_handlers *handlers);
void listener_destroy(struct listener *listener);

// Takes a connection that `user` has accepted for us. It may only say hello, and must be from one
// of that user's processes, unless the user is root.
void listener_adopt(struct listener *listener, int socket, uid_t user);

// Closes the connections that wait for an answer, and calls `visit` with the pid of each.
void listener_turn_away(struct listener *listener, void (*visit)(void *context, pid_t pid),
                        void *context);

// An event base whose timers are precise, with the process's limit on descriptors raised.
struct event_base *listener_create_base(void);

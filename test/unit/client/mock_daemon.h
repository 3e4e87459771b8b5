// The daemon's end of one client's stream, and a clock that moves only when it is told to. Check
// runs each test in a process of its own, so each starts with neither.
#pragma once

#include "client/base/clock.h"
#include "common/presence.h"
#include "common/ring.h"

enum { MOCK_RING_SIZE = 1 << 16 };

extern struct mock_daemon {
    char socket[SOCKET_PATH_SIZE];
    struct session_config config; // what the next client is told
    struct ring ring;             // of the last client
    uint64_t now;
    void (*on_sleep)(void); // called when the client waits, after the clock has moved
} mock;

// Listens on `mock.socket`, which HEAPTAP_SOCKET then names, until the process exits.
void mock_daemon_start(void);

// Invites this process to a session in which only `heap` is on. It joins at its next refresh.
void mock_daemon_invite(const char *heap, uint64_t interval);
void mock_daemon_end_session(void);

// Consumes records up to the next one of this type, and returns it. NULL if there is none.
const void *mock_daemon_read(enum record_type type);

// Consumes all records, and returns how many were of this type.
unsigned mock_daemon_count(enum record_type type);

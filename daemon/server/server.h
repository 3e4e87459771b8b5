// The daemon: it holds sessions on running processes, finds their targets and invites them.
#pragma once

#include "daemon/server/session/session.h"
#include "daemon/server/socket/endpoint.h"
#include "proto/control.pb-c.h"

struct server;

// What heaptapd adds to the server. All are called on the loop's thread.
struct server_hooks {
    int (*start)(void *context, struct server *server, struct error *error);
    // With `is_pushed`, it may take `totals`: a descriptor of the last totals, or negative.
    void (*on_session_ended)(void *context, struct session *session, int *totals);
    void (*stop)(void *context); // once every session has ended, and also if start() failed
    void *context;
};

struct server_options {
    uint64_t max_memory;
    bool is_temporary;                // it exits once it has no session
    bool is_pushed;                   // see session_mark_pushed()
    const struct server_hooks *hooks; // may be NULL
};

#define DEFAULT_MAX_MEMORY (UINT64_C(2) << 30)

// Takes the endpoint, and serves until SIGTERM or SIGINT. Returns 0, or a negative errno if a
// session that it then had could not be written out.
int server_run(struct endpoint *endpoint, const struct server_options *options);

struct server_status {
    unsigned sessions_started, sessions_running;
    size_t processes;
    uint64_t max_memory;
    bool is_stopping;
};

typedef ARRAY(struct session *) session_list;

struct server_status server_status(const struct server *server);
struct event_base *server_base(const struct server *server);
const session_list *server_sessions(const struct server *server); // oldest first

// Starts a session for the daemon itself. It has no file.
int server_start_standing(struct server *server, const Control__Settings *settings,
                          struct session **session, struct error *error);

// Finds one of the user's sessions; root has them all.
struct session *server_find_session(const struct server *server, const char *id, uid_t user);

// Drops a session that has ended.
void server_forget_session(struct server *server, struct session *session);

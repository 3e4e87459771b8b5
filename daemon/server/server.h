// The daemon: it holds sessions on running processes, finds their targets and invites them.
#pragma once

#include "daemon/server/budget.h"
#include "daemon/server/session/session.h"
#include "daemon/server/socket/endpoint.h"
#include "daemon/server/socket/listener.h"

struct server;

// What heaptapd adds to the server. All are called on the loop's thread.
struct server_hooks {
    int (*start)(void *context, struct server *server, struct error *error);
    void (*on_session_ended)(void *context, struct session *session);
    void (*stop)(void *context); // once every session has ended, and also if start() failed
};

struct server_options {
    uint64_t max_memory;
    bool is_temporary;                // it exits once it has no session
    const struct server_hooks *hooks; // may be NULL
    void *context;
};

#define DEFAULT_MAX_MEMORY (UINT64_C(2) << 30)

// Takes the endpoint, and serves until SIGTERM or SIGINT. Returns 0, or a negative errno if a
// session that it then had could not be written out.
int server_run(struct endpoint *endpoint, const struct server_options *options);

// The rest is for control.c and the hooks.
struct server {
    struct server_options options;
    struct endpoint *endpoint;
    struct event_base *base;
    struct listener *listener;
    struct event *timer;
    struct session_id session_id; // but for the session's name

    ARRAY(struct session *) sessions; // oldest first
    unsigned sessions_started;
    uint64_t next_search;
    uint64_t start_time;
    struct budget budget;
    bool is_stopping;
    bool is_pushed; // for the sessions that it starts
    int status;

    ARRAY(struct waiter *) waiters;
};

// Takes `folder`.
int server_start_session(struct server *server, const Control__Settings *settings,
                         const struct rights *owner, int folder, struct session **session,
                         struct error *error);
void server_stop_session(struct server *server, struct session *session, const char *reason);

// Drops a session that has ended.
void server_forget_session(struct server *server, struct session *session);

// Finds one of the user's sessions; root has them all.
struct session *server_find_session(const struct server *server, const char *id, uid_t user);

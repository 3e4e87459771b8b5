// The part of the server that only server/ may use.
#pragma once

#include "daemon/server/server.h"
#include "daemon/server/session/internal.h"

#define TICK (&(struct timeval){0, 100000})
#define IDLE_SEARCH_PERIOD (60 * SECOND)

struct server {
    struct server_options options;
    struct endpoint *endpoint;
    struct event_base *base;
    struct event *timer;
    struct listener *listener;
    struct session_id session_id; // but for the session's name

    // Answers the control requests that wait for a job. After JOB_FINISH it may forget the session.
    void (*reply)(struct server *server, struct session *session, struct job *job);

    session_list sessions;
    unsigned sessions_started;
    uint64_t next_search;
    uint64_t start_time;
    uint64_t coarsened_at; // the memory in use when a session was last coarsened
    bool is_stopping;
    int status;
};

// It may take `folder`. `requester` is the process that asks for the session, or 0.
int server_start_session(struct server *server, const Control__Settings *settings,
                         const struct rights *owner, pid_t requester, int *folder,
                         struct session **session, struct error *error);

// The running session that should have this process, or NULL.
struct session *server_choose_session(const struct server *server, const struct process *process);

// Notes the loss in each other session that wants the process.
void server_note_taken(const struct server *server, const struct session *holder,
                       const struct process *process);

// Invites the processes that sessions want, and dismisses those whose sessions are over.
void server_search(struct server *server);

// Whether any session has yet to end.
bool server_is_busy(const struct server *server);

// Ends the loop of a temporary or stopping daemon that is not busy.
void server_exit_if_idle(struct server *server);

// Call it several times a second. Returns whether it stopped a session.
bool budget_enforce(struct server *server);

// One session: the processes being profiled in it, when its snapshots are taken, and its end.
// Everything here runs on the event loop, and times are on the monotonic clock.
#pragma once

#include "daemon/archive/archive.h"

struct session;

enum session_state { SESSION_RUNNING, SESSION_ENDING, SESSION_ENDED };

struct session_status {
    struct session_id id;
    enum session_state state;
    bool was_aborted;
    uint64_t start_time, end_time;
    uint64_t pushed_until;   // UINT64_MAX if its figures are not pushed
    uint64_t past_processes; // that have left it since it began
    uint64_t past_memory;    // roughly what its profile still holds for them
};

struct session_status session_status(const struct session *session);

// Asks a running session for a JOB_PEEK, a JOB_COPY or a JOB_DUMP. A dump's snapshot is called
// `name` unless that is empty. The finished job goes to `on_result`, which may take its result, or
// if that is NULL to the session's on_done().
void session_request(struct session *session, enum job_kind kind, const char *name,
                     job_callback *on_result, void *waiter);

// Allows it to drop the processes that had ended by `time`, as their figures have been pushed.
void session_mark_pushed(struct session *session, uint64_t time);

// Drops the snapshots, and the processes that had ended by `time`, whose share of `past_memory` is
// `memory`. The session must have no file.
void session_forget(struct session *session, uint64_t time, uint64_t memory);

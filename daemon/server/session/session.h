// One session: the processes being profiled in it, when its snapshots are taken, and its end.
// Everything here runs on the event loop.
#pragma once

#include "daemon/archive/archive.h"
#include "daemon/server/session/client.h"
#include "daemon/server/session/targets.h"

struct session;

struct session_options {
    struct event_base *base;
    const Control__Settings *settings;
    const struct rights *owner;
    struct session_id session_id;
    int folder;     // of the recording, or -1; taken
    bool is_launch; // it belongs to `heaptap record -- COMMAND`, whose programs wait for it

    // Called as each job is done, after the session has seen it. After JOB_FINISH the session's
    // state is SESSION_ENDED, and it may be destroyed.
    void (*on_done)(void *context, struct session *session, struct job *job);
    void *context;

    bool is_pushed; // its figures are pushed, and none may be dropped before they have been
};

enum session_state { SESSION_RUNNING, SESSION_ENDING, SESSION_ENDED };

struct session {
    enum session_state state;
    struct targets targets; // set by whoever creates it; freed with it
    struct session_config config;
    struct rights owner;
    char *file_label;
    char *ended_because;
    uint64_t start_time, end_time; // on the monotonic clock
    ARRAY(struct client *) clients;
    uint32_t least_widening;
    bool is_failing; // its file could not be written, and the log has said so
    bool was_aborted;
    bool omits_arguments;  // of command lines
    uint64_t pushed_until; // on the monotonic clock; raised by whoever pushes its figures

    // What a session that has ended leaves.
    int last_totals;         // with `is_pushed`: a descriptor for the taking, or negative
    int recording;           // a descriptor, or -1
    struct profile *profile; // for a launch, in its place
    int status;              // of its last write: 0, or a negative errno with `error`
    struct error error;

    struct session_options options;
    struct archive *archive;
    struct job *pending; // gathers last updates and notes for the next job
    struct event *timer;
    uint64_t delay, longest_delay;
    uint64_t duration, snapshot_period, alarm_level;
    uint64_t next_snapshot, next_period, next_check;
    unsigned periods, dumps;
    uint64_t processes_seen, past_samples, past_memory;
};

// Returns 0, or a negative errno if the settings make no sense.
int session_create(struct session **session, const struct session_options *options,
                   struct error *error);

// It must have ended.
void session_destroy(struct session *session);

// Welcomes a process, and takes its socket. This and session_request() need a running session.
void session_add_client(struct session *session, struct pending_client *pending);

// A process that says hello again has called exec, or has given up on us, or is another with the
// same pid. In each case the client that the session has for that pid is finished.
void session_release_replaced(struct session *session, const struct pending_client *pending);

struct client *session_find_client(const struct session *session, pid_t pid);

// Takes the last that a client has reported, and lets it go.
void session_release(struct session *session, struct client *client);

// Adds a note about the whole session to its profile.
void session_note(struct session *session, bool is_loss, const char *text);

void session_note_mismatch(struct session *session, const struct process *process,
                           uint32_t version);

// Asks for a JOB_DUMP, whose snapshot is called `name` unless that is empty, or a JOB_PEEK.
void session_request(struct session *session, enum job_kind kind, const char *name, void *waiter);

// Asks for a JOB_PEEK or a JOB_COPY. `on_result` is called on the loop, and may take the result.
void session_copy(struct session *session, enum job_kind kind,
                  void (*on_result)(void *waiter, struct job *job), void *waiter);

// Drops the snapshots, and the processes that had ended by `time` on the monotonic clock. The
// session must have no file.
void session_forget(struct session *session, uint64_t time);

// Widens every interval, from now on, to keep within the daemon's memory budget.
void session_coarsen(struct session *session, uint32_t widening);

// Lets every process go, and has the recording finished. `reason` completes "it ended because".
void session_stop(struct session *session, const char *reason);

// The same, when the session cannot go on. Its profile gives the reason.
void session_abort(struct session *session, const char *reason);

struct intake_figures session_figures(const struct session *session);

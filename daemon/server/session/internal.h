// The part of a session that only server/ may use.
#pragma once

#include "daemon/base/units.h"
#include "daemon/server/session/client.h"
#include "daemon/server/session/session.h"
#include "daemon/server/session/targets.h"

enum { LARGE_RING = 8 << 20, SMALL_RING = 1 << 20 };

enum { MOST_REFUSALS_NAMED = 20 };

#define CHECK_PERIOD (250 * MILLISECOND) // between checks on the processes' state

// Snapshots and checks read /proc for each process, and so are further apart when there are many.
#define GAP_PER_CLIENT (MILLISECOND / 2)

struct session_options {
    struct event_base *base;
    struct session_id session_id;
    bool is_launch; // it belongs to `heaptap record -- COMMAND`, whose programs wait for it
    pid_t command;  // that one's pid
    bool is_pushed; // no process may be dropped before its figures have been pushed

    // Called as each job is done. After JOB_FINISH the session has ended, and may be destroyed.
    void (*on_done)(void *context, struct session *session, struct job *job);
    void *context;
};

// What is kept of a client that has gone, for children that have yet to claim its blocks.
struct estate {
    uint64_t seed;
    struct intake *intake;
    struct translator *translator;
    struct profile_process figures;
};

struct session {
    struct session_options options;
    enum session_state state;
    struct targets targets; // set by whoever creates it; freed with it
    struct heap_names heaps_without_frees;
    struct session_config config;
    struct rights owner;
    char *file_label;
    char *ended_because;
    uint64_t start_time, end_time, pushed_until; // on the monotonic clock
    bool is_failing; // its file could not be written, and the log has said so
    bool was_aborted;
    ARRAY(struct waiter *) waiters; // control requests that are owed a reply

    ARRAY(struct client *) clients;
    ARRAY(struct estate) estates;
    uint64_t room_for_heirs; // in the memory budget, for copies of their parents' blocks
    uint64_t room_for_work;  // and for an account or a search, which give it back
    unsigned passing_heirs;
    uint32_t least_widening;
    bool keeps_arguments; // of command lines
    bool scans_at_exit;   // for leaks
    uint32_t most_shards; // for a client with a large ring
    bool is_fine;         // some heap is sampled so finely that records come fast
    struct event *timer;
    uint64_t delay, next_check;
    uint64_t processes_seen, past_samples, past_memory;
    uint64_t last_search;
    ARRAY(pid_t) invitees; // that had yet to join at the server's last search
    uint64_t refusal_hashes[MOST_REFUSALS_NAMED]; // of the notes that name a process left out
    unsigned refusals_named;
    unsigned outside_notes; // from the command that attaches
    bool has_losses;        // a note about the whole session is a loss

    struct {
        unsigned under_way;
        uint64_t spent;     // CPU time
        uint64_t next_time; // before which there is no budget for another
        uint64_t next_hurried_time;
        uint64_t next_look;
    } accounts;

    struct archive *archive;
    struct job *pending; // gathers last updates and notes for the next job
    uint64_t duration, snapshot_period, snapshot_above;
    uint64_t next_snapshot, next_period;
    unsigned periods, dumps;

    // What a session that has ended leaves.
    int recording; // a descriptor, or -1
    int status;    // of its last write: 0, or a negative errno with `error`
    struct error error;
};

static inline uint64_t session_time(const struct session *session)
{
    return units_now() - session->start_time;
}

static inline uint64_t clamp(uint64_t value, uint64_t least, uint64_t most)
{
    if (value < least)
        return least;
    return value > most ? most : value;
}

// accounts.c

// Asks for the account that is most due, if any is. Call it after reading the clients.
void session_take_due_account(struct session *session, uint64_t time);

// Has the next job take one of each process. Unless it `is_demanded`, that depends on the budget.
void session_want_accounts(struct session *session, bool is_demanded);
void session_on_inspected(void *session, struct job *job);

// config.c. Sets `config`, `most_shards` and `is_fine`, and fails if the settings are past a limit.
int session_configure(struct session *session, const Control__Settings *settings,
                      struct error *error);

// following.c

// Whether its processes have all ended, and no more can come. Call it once in each CHECK_PERIOD.
bool session_has_outlived_targets(struct session *session);

// Finds new descendants. The search then calls session_hear_of() for each presence file.
void session_begin_search(struct session *session);
void session_hear_of(struct session *session, const struct process *process);

// Finds out whether a process that waits for its config is a descendant.
void session_trace_hello(struct session *session, const struct process *process);

// Spares a process any further note of its absence, since it has one.
void session_excuse(struct session *session, pid_t pid);

// Names the descendants that have not been heard of since the last search began.
void session_note_missing(struct session *session);

// heirs.c. The first two are for a client whose intake has a claim.
bool session_heir_may_wait(const struct session *session, const struct client *heir);
void session_settle_heir(struct session *session, struct client *heir);

// For a client that is about to be closed. The second returns whether its translator is still
// needed.
void session_settle_family(struct session *session, struct client *client);
bool session_keep_estate(struct session *session, struct client *client);
void session_tend_estates(struct session *session, uint64_t time); // drops all, if it is ending

// jobs.c

// Hands the archive all that the clients have reported. Takes `name`, which may be NULL.
void session_submit(struct session *session, enum job_kind kind, char *name);
void session_take_due_snapshot(struct session *session, uint64_t time);

// These add a note about the whole session to its profile.
void session_note(struct session *session, bool is_loss, const char *text);
void session_note_absent(struct session *session, const char *program, const char *text);
void session_note_mismatch(struct session *session, const struct pending_client *pending);
void session_note_refusal(struct session *session, const struct process *process, int code);
void session_note_obstacle(struct session *session, const struct process *process,
                           uint32_t obstacle);
void session_note_holder(struct session *session, const struct process *process,
                         const char *holder);
void session_note_invitees(struct session *session);

// `kind` is the reason without its particulars, for the processes that are too many to name.
void session_note_left_out(struct session *session, const struct process *process,
                           const char *reason, const char *kind);

// polling.c

// Takes the pending client's socket. The session must be running. Returns false if the process had
// to be refused, which the profile then says.
bool session_add_client(struct session *session, struct pending_client *pending);
struct client *session_find_client(const struct session *session, pid_t pid);

// The first returns the bytes read. The second returns the most that one client had waiting, which
// sets the time of the next read. Unless it `is_urgent`, a new child may be left for later.
uint64_t session_read_client(struct session *session, struct client *client, bool is_urgent);
uint64_t session_read_clients(struct session *session, bool is_urgent);
void session_tend_rings(struct session *session); // once in each CHECK_PERIOD
void session_schedule_read(struct session *session, uint64_t most_bytes);

// Takes the last that a client has reported, and lets it go.
void session_release(struct session *session, struct client *client);

// Releases the client with the same pid, if there is one. A second hello from a pid means that the
// process has called exec or given up on us, or that the pid has been reused.
void session_release_replaced(struct session *session, const struct pending_client *pending);

// Widens every interval, from now on, to keep within the daemon's memory budget.
void session_coarsen(struct session *session, uint32_t widening);

struct intake_figures session_figures(const struct session *session);

// scans.c

// Taking the verdicts on a process that waits in exit() lets it go on.
void session_list_blocks(struct session *session, struct client *client, struct scan *scan);
void session_take_scan(struct session *session, struct client *client, const struct scan *scan);

// For a client that is about to be closed: says why its leaks are unknown, if they were wanted.
void session_note_unscanned(struct session *session, struct client *client);

// session.c

// Fails if the settings make no sense. It takes `folder` if they name a file in it.
int session_create(struct session **session, const struct session_options *options,
                   const Control__Settings *settings, const struct rights *owner, int *folder,
                   struct error *error);

// Lets every process go, and has the recording finished. `reason` completes "it ended because".
void session_stop(struct session *session, const char *reason);

// The same, when the session cannot go on. Its profile gives the reason.
void session_abort(struct session *session, const char *reason);

// It must have ended.
void session_destroy(struct session *session);

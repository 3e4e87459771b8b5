// The daemon's end of one process's stream: its shared memory or socket, and its ending.
#pragma once

#include "daemon/intake/intake.h"
#include "daemon/server/session/resident.h"
#include "daemon/server/session/shared_memory.h"
#include "daemon/server/socket/listener.h"

struct client;

struct client_options {
    struct event_base *base;
    const struct session_config *config;
    const struct rights *owner; // must outlive the client
    uint64_t time;
    uint64_t snapshot_above;
    const struct heap_names *without_frees; // must outlive the client
    bool keeps_arguments;
    bool holds_exit; // for a last account
    bool scans_at_exit;
    uint32_t most_shards; // 0 to offer no pool

    // Called when the socket has records, or the process has ended. It should call client_read().
    void (*on_event)(void *context, struct client *client);
    void *context;
};

struct client {
    // These two are all that is read, many times a second, of one that sleeps.
    struct ring ring;
    // At the last check it had used no CPU time since the check before, and it has sent nothing.
    struct sleep {
        bool is_asleep;
        bool is_updated;       // the archive has it as it is
        uint64_t next_check;   // before which it needs none
        uint64_t presence_key; // as in `struct registry_entry`, once a search has seen it so
    } sleep;
    uint64_t cpu_time;
    uint64_t next_refresh; // of its RSS while it sleeps, by units_now()

    pid_t pid;
    uint64_t start; // as in `struct process`
    uint64_t seed;  // in its session config, by which its children name it
    struct intake *intake;

    // Set by client_read().
    bool is_finished;    // there will be no more records
    uint64_t bytes_read; // by the last call
    struct profile_process figures;

    struct translator *translator;
    struct module_files files;
    struct ring_upkeep upkeep;
    struct merge merge;
    uint64_t resident_chunks[CHUNKS / 64];
    uint64_t hello_time; // by units_now()
    struct resident_gauge resident;
    struct account_schedule {
        bool is_wanted, is_hurried; // with its next update
        bool has_earlier_blocks;    // it or an ancestor ran before the session
        uint64_t exit_time;         // since which it has waited for its last account, or 0

        // Of the last that was not hurried. The position is in its stream.
        uint64_t time, rss, position;
        double cost_per_byte;
        bool can_hurry; // it found glibc's malloc, which is being sampled

        uint64_t highest_rss;
        uint64_t latest_rss, highest_hurried_rss; // the first is of either kind
        uint64_t seen_rss, seen_position;         // at the last look
    } accounts;
    uint32_t hello_flags;
    char name[PROCESS_NAME_SIZE];
    uint64_t executable; // as process_executable() had it
    uint64_t last_seen;  // when it was last found joined and running that executable
    bool has_called_exec;
    bool is_scanned;                // for leaks
    struct exec_watch *exec_watch;  // or NULL; set with `own_pid` by whoever has the watch
    pid_t own_pid;                  // as the process sees it
    uint32_t exec_changes;          // as last read
    uint32_t announced_exec;        // the ticket of its own call of exec, or 0
    uint32_t modules, frames, tags; // how many it has sent
    int socket;                     // -1 unless records come over it
    int watch;                      // a pidfd, or -1
    bool has_exited;
    struct event *socket_event, *watch_event;
    char *buffer; // of the socket's bytes
    size_t buffered;
    struct client_options options;
};

// Sends the process its session config, and takes its socket. Returns 0 or a negative errno, which
// is -EPIPE if the process has gone or has stopped waiting.
int client_accept(struct client **client, struct pending_client *pending,
                  const struct client_options *options);

// Takes in what the process has reported so far, but stops early when the intake is paused.
void client_read(struct client *client);

// Whether client_read() can be left out until the next client_check_state().
static inline bool client_sleeps_on(const struct client *client)
{
    return client->sleep.is_asleep && !merge_has_records(&client->merge, &client->ring);
}

// Sets `has_called_exec` if the process now runs another executable.
void client_notice_exec(struct client *client);

// Finishes a client that never joined, or that called exec and has not said hello again. It also
// checks on a process that has no pidfd, as on kernels before 5.3 or when descriptors are scarce.
void client_check_state(struct client *client, uint64_t time);

void client_set_least_widening(struct client *client, uint32_t widening);

// Whether it is still sampling less, or holding back frees, because the daemon fell behind.
bool client_has_backpressure(const struct client *client);

// Records how the process ended, from a status as wait() gives it.
void client_set_exit_status(struct client *client, int status);

void client_list_own_memory(const struct client *client, range_list *ranges);
void client_take_update(struct client *client, struct update *update);

// Tells the process that its session is over, takes its last update and frees the client.
void client_close(struct client *client, uint64_t time, struct update *update);

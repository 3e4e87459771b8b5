// The daemon's end of one process's stream: its shared memory or socket, and its ending.
#pragma once

#include <event2/event.h>

#include "common/ring.h"
#include "daemon/intake/module_files.h"
#include "daemon/process/process.h"

// A process that has said hello and waits for an answer.
struct pending_client {
    int socket;
    uint32_t hello_flags;
    struct process process;
    const struct rights *rights;
};

struct client;

struct client_options {
    struct event_base *base;
    const struct session_config *config;
    const struct rights *owner; // must outlive the client
    uint64_t time;
    uint64_t alarm_level;

    // Called when the socket has records, or the process has ended. It should call client_read().
    void (*on_event)(void *context, struct client *client);
    void *context;
};

struct client {
    pid_t pid;
    uint64_t start; // as in `struct process`
    struct intake *intake;

    // Set by client_read().
    bool is_finished;    // there will be no more records
    uint64_t bytes_read; // by the last call
    struct profile_process figures;

    struct translator *translator;
    struct module_files files;
    struct ring ring;
    uint32_t hello_flags;
    char name[PROCESS_NAME_SIZE];
    uint64_t executable; // as process_executable() had it
    uint64_t last_seen;  // running that, and joined
    bool has_called_exec;
    int socket; // -1 unless records come over it
    int watch;  // a pidfd, or -1
    bool has_exited;
    struct event *socket_event, *watch_event;
    char *buffer; // of the socket's bytes
    size_t buffered;
    struct client_options options;
};

// Welcomes the pending and takes its socket. NULL if it has gone, or we lack the means.
struct client *client_accept(struct pending_client *pending, const struct client_options *options);

// Takes in what the process has reported so far, or up to an alarm (intake_take_alarm()).
void client_read(struct client *client);

// Finishes a client that never joined, or has become a program that we do not hear from. It also
// checks on a process that has no pidfd, as on kernels before 5.3.
void client_check_state(struct client *client, uint64_t time);

void client_set_least_widening(struct client *client, uint32_t widening);

// Whether it has yet to recover from our falling behind.
bool client_has_backpressure(const struct client *client);

// Records how the process ended, from a status as wait() gives it.
void client_set_exit_status(struct client *client, int status);

void client_take_update(struct client *client, struct update *update);

// Tells the process that its session is over, takes its last update and frees the client.
void client_close(struct client *client, uint64_t time, struct update *update);

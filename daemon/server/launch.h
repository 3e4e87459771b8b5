// The server of `heaptap record -- COMMAND`: one session on a private socket, which takes in every
// process that knows of that socket, and ends with the command.
#pragma once

#include "common/presence.h"
#include "daemon/base/error.h"
#include "daemon/process/process.h"
#include "daemon/server/witness.h"
#include "proto/control.pb-c.h"

// A socket in a folder of its own, with a name that others cannot list.
struct private_socket {
    char path[SOCKET_PATH_SIZE];
    int fd;
    int lock; // of the folder
};

int private_socket_open(struct private_socket *socket, struct error *error);
void private_socket_remove(struct private_socket *socket);

struct launch_options {
    const Control__Settings *settings;
    int folder; // of the recording, or -1; taken
    struct private_socket socket;
    pid_t command;
    int signals;            // a signalfd of SIGCHLD and of the signals to pass on
    struct witness witness; // stopped when the command ends
    uint64_t max_memory;    // 0 for the default
    bool waits_for_all;     // the caller must be a subreaper
    char *program;          // the absolute path of the command's file, if that is known
};

struct launch_result {
    int wait_status; // the command's
    struct profile *profile;
    bool was_refused; // the command could not be taken in, and the profile says why
    int write_status; // of the recording: 0, or a negative errno with `write_error`
    struct error write_error;
};

// Runs the event loop until the command has ended and its profile is complete.
int launch_serve(struct launch_options *options, struct launch_result *result, struct error *error);

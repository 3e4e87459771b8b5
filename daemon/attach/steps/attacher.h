// The process that carries out the plans. It is forked from the command, and has its rights.
//
// It arms each process, and waits for the stub there to call. It then takes the gates out and hands
// the stub the shim. The processes may be unable to reach the daemon's socket, so it also passes on
// their connections. When the session ends, it takes out the gates and hooks that are left. So a
// command that exits or is killed leaves none behind.
#pragma once

#include "daemon/attach/steps/plan.h"

struct attach_report {
    pid_t pid;
    enum attach_progress event;
    struct error error; // of a failure; it completes "cannot attach to PID (NAME): "
};

typedef ARRAY(struct attach_plan) plan_list;

struct network {
    uint64_t identity;
    int own_listener, session_listener;
};

struct attacher {
    plan_list plans;
    const char *shim;
    bool follows_children; // that are forked while their parent is armed

    // Both kinds of socket have these names in each network namespace.
    char own_socket[ATTACH_NAME_SIZE], session_socket[ATTACH_NAME_SIZE];
    ARRAY(struct network) networks;

    struct session_id session; // but for the daemon's start
    int daemon; // takes the connections, and becomes readable when the session has ended

    // Called in the attacher's process, since the command may have gone.
    void (*on_failure)(void *context, const struct process *process, const char *cause);
    void *context;
};

// Starts it, and returns a socket on which come its reports, or a negative errno. That closes when
// the attacher does. The caller should then close its own copies of all the descriptors.
int attacher_start(struct attacher *attacher);

// Which processes a session is for.
#pragma once

#include "daemon/base/error.h"
#include "daemon/process/process.h"
#include "daemon/process/registry.h"
#include "daemon/server/session/descendants.h"
#include "proto/control.pb-c.h"

// A pid may be reused, so a target is a pid and the time that it started.
struct target_pid {
    pid_t pid;
    uint64_t start;
};

struct targets {
    uid_t user;
    const struct runtime_paths *paths;
    ARRAY(struct target_pid) pids;
    bool follows_descendants;         // of the pids
    ARRAY(struct target_pid) awaited; // attached to by the command, and yet to say hello
    struct descendants descendants;
    ARRAY(char *) names;
    bool is_all;
    char *label; // for people: "pid 4211", "name nginx*", "all"
};

// How well a process fits them. It goes to the session that it fits best.
enum target_fit { FIT_NONE, FIT_MATCH, FIT_DESCENDANT, FIT_PID };

// Fails, with the cause and the way out, if a pid cannot be profiled by `user` now. `requester` is
// the process that asks for the session, or 0. `paths` must outlast the targets.
int targets_resolve(struct targets *targets, const Control__Settings *settings, uid_t user,
                    pid_t requester, const struct runtime_paths *paths, struct error *error);
void targets_free(struct targets *targets);

// A descendant fits once it has been traced.
enum target_fit targets_fit(const struct targets *targets, const struct process *process);

bool targets_name_pid(const struct targets *targets, pid_t pid);

// Whether a process will load the shim when it next allocates. Its hello ends that.
bool targets_await(const struct targets *targets, pid_t pid);
void targets_stop_awaiting(struct targets *targets, pid_t pid);

// Says why a process cannot be profiled, if it is closed to their user or has no presence file.
void targets_explain_absence(const struct targets *targets, const struct process *process,
                             struct error *error);

// Whether processes that start later can be among them.
static inline bool targets_are_standing(const struct targets *targets)
{
    return targets->is_all || targets->names.count > 0 || targets->follows_descendants;
}

// Whether every process that they could ever include has ended. Call it at intervals.
bool targets_are_gone(struct targets *targets);

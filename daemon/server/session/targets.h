// Which processes a session is for.
#pragma once

#include "daemon/base/error.h"
#include "daemon/process/process.h"
#include "daemon/process/registry.h"
#include "proto/control.pb-c.h"

// A pid may be reused, so a target is a pid and the time that it started.
struct target_pid {
    pid_t pid;
    uint64_t start;
};

struct targets {
    uid_t user;
    ARRAY(struct target_pid) pids;
    ARRAY(char *) names;
    bool is_all;
    char *label; // for people: "pid 4211", "name nginx*", "all"
};

// Fails, with the cause and the way out, if a pid cannot be profiled by `user` now.
int targets_resolve(struct targets *targets, const Control__Settings *settings, uid_t user,
                    const struct runtime_paths *paths, struct error *error);
void targets_free(struct targets *targets);

bool targets_include(const struct targets *targets, const struct process *process);

bool targets_name_pid(const struct targets *targets, const struct process *process);

// Whether processes that start later can be among them.
static inline bool targets_are_standing(const struct targets *targets)
{
    return targets->is_all || targets->names.count > 0;
}

// Whether every process that they could ever include has ended.
bool targets_are_gone(const struct targets *targets);

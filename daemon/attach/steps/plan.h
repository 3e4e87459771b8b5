// All that attaching to one process will write, worked out and checked before the first write.
#pragma once

#include "daemon/attach/gates/stub.h"
#include "daemon/attach/steps/hook_search.h"
#include "daemon/process/process.h"

struct attach_wishes {
    struct hook_wishes hooks;
    const char *shim;          // its path
    const char *python_folder; // or NULL
    bool is_forced;
};

enum attach_progress { ATTACH_PLANNED, ATTACH_ARMED, ATTACH_JOINED, ATTACH_GONE, ATTACH_FAILED };

struct attach_plan {
    struct process process;
    bool is_named;  // by the user, and not only a descendant
    bool is_listed; // it has a presence file that the daemon will find

    enum attach_progress progress; // as the command has heard
    int memory;                    // /proc/PID/mem, whose lock keeps other commands away
    uint64_t network;              // its network namespace
    uint64_t executable;           // as process_executable() has it
    bool has_shim;
    char *python;       // the module's path, or NULL
    const char *missed; // as in struct found_hooks
    slack_list slack;
    patch_list leftovers;
    struct stub stub;
    struct attach_request request; // but for its socket and its files
};

// Takes a plan with its first three fields set, and writes nothing to the process. Returns 1 if the
// process can be attached to, 0 if it has all that the session needs, or a negative errno. The
// error completes "cannot attach to PID (NAME): ". Free the plan either way.
int plan_make(struct attach_plan *plan, const struct attach_wishes *wishes, struct error *error);
void plan_free(struct attach_plan *plan);

// Whether a process whose session has ended still has hooks. If `takes_them_out`, it does that.
bool plan_has_hooks_left(pid_t pid, bool takes_them_out);

// Writes the stub and the gates, and arms them to call the socket of that name.
int plan_carry_out(struct attach_plan *plan, const char *socket, struct error *error);

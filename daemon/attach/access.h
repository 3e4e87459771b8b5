// Whether we may write to a process's code, and whether it could then load a library.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "daemon/base/error.h"

// Returns /proc/PID/mem, open for reading and writing, or a negative errno. It writes nothing to
// the process. The error is a clause that completes "cannot attach to 4211 (nginx): ".
int access_open_memory(pid_t pid, struct error *error);

// Whether the process could open its /proc/self/mem, which is root's once it is not dumpable.
bool access_is_open_to_itself(pid_t pid);

// What the kernel goes by when it decides who may trace whom.
struct access_facts {
    int ptrace_scope; // Yama's, or 0 without Yama

    // Ours
    bool is_root;
    bool may_trace_any; // CAP_SYS_PTRACE
    bool may_open_any;  // CAP_DAC_OVERRIDE

    // The process's
    uid_t user;
    bool is_other_user, is_other_group;
    bool is_undumpable;
    bool has_more_capabilities;
    bool is_outside_user_namespace; // we are in one, and it is not in the same
};

// Says why the kernel has refused, and returns -EACCES.
int access_explain_refusal(const struct access_facts *facts, struct error *error);

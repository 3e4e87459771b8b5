// The processes that descend from a session's pids.
//
// The kernel forgets a process's parent when that ends, so descendants are remembered from the time
// that they are first seen. Other processes are remembered too, so that a scan reads /proc only for
// those that are new.
#pragma once

#include "daemon/base/array.h"
#include "daemon/base/table.h"
#include "daemon/process/process.h"

enum kinship {
    KIN_NONE,
    KIN_ROOT,
    KIN_DESCENDANT,
    KIN_REQUESTER, // a descendant that is the heaptap command which asked for the session
};

struct known_process {
    pid_t pid;
    uint64_t start;
    enum kinship kinship;
    char name[16];
    uint64_t inode; // of its folder in /proc, which a later process with its pid does not share
    bool is_above_requester; // so it may be waiting for the session to end
    bool is_listed;          // by the last scan
    bool has_ended;          // the next scan forgets it, unless it is missing

    // For following.c.
    bool was_heard;  // it has had a presence file, or has said hello
    bool is_missing; // it has done neither since the last search began
    bool is_noted;
};

// A zeroed one has no roots, and so no descendants.
struct descendants {
    ARRAY(struct known_process) known;
    struct table by_pid;
    pid_t requester;
    bool were_gone; // at the last call of descendants_are_gone()
};

void descendants_add_root(struct descendants *descendants, const struct process *process);
void descendants_free(struct descendants *descendants);

// Takes the process for a descendant, whatever /proc says of its parent.
void descendants_adopt(struct descendants *descendants, const struct process *process);

// Works out whether it is a root or a descendant, and remembers that.
bool descendants_trace(struct descendants *descendants, const struct process *process);

// Traces every new process, and forgets those that have ended.
void descendants_scan(struct descendants *descendants);

// A root may have started the command that asks for the session. That command may wait for the
// session's end, so the session must not wait for it. Call this after a scan.
void descendants_set_requester(struct descendants *descendants, pid_t pid);

// Whether that descendant may be waiting for the session to end.
bool descendants_is_waiting(const struct descendants *descendants, pid_t pid);

// NULL unless it is known to be a root or a descendant. Valid until another process is traced.
struct known_process *descendants_find(const struct descendants *descendants,
                                       const struct process *process);

// How many were running when they were last seen.
unsigned descendants_count(const struct descendants *descendants);

// Whether none is running but those that wait, now and at the previous call. A child that was
// forked as the last one ended has the time between two calls to say hello.
bool descendants_are_gone(struct descendants *descendants);

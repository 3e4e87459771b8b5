// Keeps the client within the seccomp filters that the program installs.
//
// Each filter is run on the client's calls before it takes effect, and those that it forbids are
// never made again, by any thread. A filter outlives exec, so the set of them must too.
#pragma once

#include <linux/filter.h>

#include "common/kernel.h"

// Learns what the programs before this one in the process found. It makes one system call, which
// the C library has made already.
void sandbox_start(void);
void sandbox_learn(call_set forbidden); // from a command that has read the process's filters
void sandbox_after_fork(void);          // in the child

struct sandbox_entry {
    call_set before, after;
    unsigned flags;
    const struct sock_fprog *unread; // one that may be unreadable, and so forbids all for now
    bool is_locked;
    bool is_borrowed; // this is a child of vfork(), and the memory is its parent's
};

// These go around the call that installs a filter, or strict mode. `program` may be unreadable.
// `flags` are those of seccomp(), and `result` is what the call returned.
struct sandbox_entry sandbox_begin_entry(bool is_strict, const struct sock_fprog *program,
                                         unsigned flags);
void sandbox_end_entry(const struct sandbox_entry *entry, long result);

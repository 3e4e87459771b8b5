// What a search for leaks found in one process: for each site of malloc's, the live blocks that
// were unreachable, and the roots that held the others. docs/leaks.md says how it is made.
//
// It has no rows for custom heaps, for inherited blocks, or for blocks newer than the search.
#pragma once

#include "daemon/base/array.h"
#include "daemon/profile/tally.h"

// Recordings store these numbers.
enum reachability {
    BLOCK_UNDECIDED, // `doubt` says why
    BLOCK_HELD,
    BLOCK_LOST,
    BLOCK_LOST_WITH_OWNER, // only lost blocks point to it
    REACHABILITY_COUNT,
};

// Recordings store these numbers too. Each comment says what the root's name is, if it has one.
enum root_kind {
    ROOT_UNKNOWN,      // heap that could not be walked, or a kind from a later release
    ROOT_GLOBAL,       // the variable's
    ROOT_MODULE,       // a global with no symbol: the name of its module's file
    ROOT_THREAD_LOCAL, // the thread's
    ROOT_STACK,        // or registers: the thread's
    ROOT_MAPPING,      // the kernel's for it; it may have a stack too
    ROOT_KERNEL,       // what the kernel holds the pointer for, such as "an epoll set"
    ROOT_KIND_COUNT,
};

struct scan_row {
    uint32_t site;
    uint8_t reachability;

    // Of held blocks: the first root to reach them, in the order of the kinds.
    uint8_t root_kind;
    uint32_t root_name; // string
    uint32_t root_node; // the stack that made a mapping, or 0

    struct tally tally;
};

struct profile_scan {
    uint32_t process;
    uint64_t number; // rises with each that the profile is given
    uint64_t time;
    uint64_t pause; // for which the process was stopped
    bool is_at_exit;
    bool is_lower_bound; // stale pointers may have kept lost blocks among the held ones
    uint32_t doubt;      // string: a clause that completes "its leaks are unknown, because "
    ARRAY(struct scan_row) rows;
};

struct profile;

// Takes its rows. It replaces any earlier one of that process.
struct profile_scan *profile_add_scan(struct profile *profile, const struct profile_scan *scan);

// NULL if that process has none.
struct profile_scan *profile_find_scan(const struct profile *profile, uint32_t process);

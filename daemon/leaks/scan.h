// A search for leaks, as it travels. A session lists a process's live samples. The command stops
// the process, judges each, and hands the same list back.
#pragma once

#include "daemon/inspect/space.h"
#include "daemon/profile/scan.h"

struct scan_block {
    uint64_t address, size;
    uint32_t slot;
    uint16_t root; // an index, if it is held
    uint8_t reachability;
    uint8_t is_foreign; // it lies outside glibc's heaps
};

struct scan_mapping {
    struct range range;
    uint32_t site; // the session's number for its stack
    bool is_allocators;
};

struct scan_root {
    uint32_t kind;
    uint32_t site; // of a mapping, or PROFILE_NONE
    char name[120];
};

enum { MOST_ROOTS = UINT16_MAX };

struct scan {
    struct scan_facts {
        // From the session.
        pid_t pid;
        uint64_t start;        // as in `struct process`
        uint64_t seed;         // of its client, which an exec replaces
        uint64_t newest_birth; // a block that takes a listed one's slot is born later
        uint64_t exit_stack;   // where the live stack of a thread that waits in exit() starts, or 0
        uint64_t exit_thread_pointer;
        uint8_t is_complete; // every live block is listed
        uint8_t is_cleared;  // glibc's blocks were cleared as they were handed out

        // From the search.
        uint8_t is_lower_bound;
        uint64_t pause;
        struct error doubt; // as in `struct profile_scan`
    } facts;

    ARRAY(struct scan_block) blocks;
    ARRAY(struct scan_mapping) mappings;
    range_list own; // heaptap's memory in the process
    ARRAY(struct scan_root) roots;
};

// It leaves it zeroed.
void scan_free(struct scan *scan);

// Makes the verdict unknown on each block that is not held, unless there is a doubt already.
__attribute__((format(printf, 2, 3))) void scan_doubt(struct scan *scan, const char *format, ...);

// Returns a memfd that holds it, or a negative errno. Both ends must be of one release.
int scan_write(const struct scan *scan);

// Whether it is a scan of some other client than the one with that seed, as after an exec.
bool scan_is_anothers(int file, uint64_t seed);

// The numbers in it are not checked. It reads nothing but a memfd, and so never blocks.
bool scan_read(int file, size_t most_blocks, struct scan *scan);

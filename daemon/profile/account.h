// An account of one process's resident memory at one moment, in which each byte has one owner.
// docs/resident.md says how it is taken.
//
// The totals of its parts come from the kernel and the allocator, and add up to the RSS. A part's
// rows add up to its total. Those with a variance are shares that were estimated from samples.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "daemon/base/array.h"

// Recordings store these numbers. Each comment says what the part's rows have.
enum resident_part {
    PART_LIVE,     // malloc's blocks: a stack
    PART_EARLIER,  // malloc's blocks from before a late session: nothing
    PART_OVERHEAD, // the allocator's headers, rounding and tables: a label
    PART_FREED,    // freed and still resident: the stack of the blocks that pin it, or a label
    PART_MAPPINGS, // the program's own anonymous mappings: a stack
    PART_STACKS,   // the thread's name as the label
    PART_GLOBALS,  // the module's path as the label
    PART_FILES,    // code and other files: the path as the label, and any stack that mapped it
    PART_SHARED,   // shared memory: likewise
    PART_PROFILER, // heaptap itself: nothing
    PART_UNOWNED,  // what is left: a label
    PART_COUNT,
};

// Which allocator holds most of malloc's memory. Recordings store these numbers.
enum account_allocator {
    ALLOCATOR_UNKNOWN, // its memory was not walked, so the stacks of PART_FREED are a ranking
    ALLOCATOR_GLIBC,
    ALLOCATOR_JEMALLOC,
};

struct account_row {
    uint8_t part;
    // Strings, which may be empty. With `heap`, the row is the blocks of that custom heap which
    // were carved from this part, and has their stack. Their bytes are in no other row.
    uint32_t label, heap, thread, tag;
    uint32_t node; // or 0
    double bytes, variance;
    uint64_t samples;
};

struct account_figures {
    uint64_t parts[PART_COUNT];
    uint64_t shared[PART_COUNT]; // of each, the bytes that other processes map too
    uint64_t swapped;            // which are in no part
    uint64_t interval;           // the widest at which its shares were sampled; 0 with no samples
    enum account_allocator allocator;

    // Of PART_FREED: what malloc_trim() or jemalloc's decay would give back, and what lies in other
    // arenas than the first.
    uint64_t releasable, freed_in_other_arenas;
    uint32_t arenas;
};

struct profile_account {
    uint32_t process;
    uint64_t number; // rises with each that the profile is given
    uint64_t time;
    uint32_t name;   // string: that of the snapshot for which it was taken, or empty
    uint32_t caveat; // string: why it is coarser than it could be, as a clause; or empty
    struct account_figures figures;
    uint64_t of_others; // in a copy with no snapshots: the process's latest RSS less its PSS, or 0

    // Only these keep their rows: a process's highest and its latest, and the newest that have
    // names.
    ARRAY(struct account_row) rows;
};

static inline uint64_t account_total(const struct account_figures *figures)
{
    uint64_t total = 0;

    for (int part = 0; part < PART_COUNT; part++)
        total += figures->parts[part];
    return total;
}

// Which of a process's accounts is its highest. One with no walk of the allocator tells less, and
// so must be clearly higher.
static inline uint64_t account_height(const struct account_figures *figures)
{
    uint64_t total = account_total(figures);

    return figures->allocator == ALLOCATOR_UNKNOWN ? total - total / 10 : total;
}

enum { MOST_ACCOUNT_ROWS = 4096 };

struct profile;

// Adds the newest account of a process, and takes its rows. Older ones lose theirs, and are
// thinned.
void profile_add_account(struct profile *profile, const struct profile_account *account);

// These return one that has its rows, or NULL. The second is the latest at or before `time`. One
// that was taken for a snapshot has that snapshot's time.
const struct profile_account *profile_highest_account(const struct profile *profile,
                                                      uint32_t process);
const struct profile_account *profile_account_at(const struct profile *profile, uint32_t process,
                                                 uint64_t time);

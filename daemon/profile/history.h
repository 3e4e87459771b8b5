// A profile's snapshots: taking them, thinning them as they age, and dividing them among heaps.
#pragma once

#include "daemon/profile/profile.h"

// Appends a snapshot of the sites as they are now. The caller adds the resident sizes.
struct profile_snapshot *history_take(struct profile *profile, uint64_t time, uint32_t name);

// Merges snapshots into their successors until the history is within its bounds. Old ones end up
// further apart than recent ones, timed ones go before named ones, and the newest always stays.
void history_thin(struct profile *profile);

// The bounds. A history may hold more changes than HISTORY_CHANGES in its last
// HISTORY_FEWEST snapshots.
enum {
    HISTORY_TIMED = 100,
    HISTORY_NAMED = 400,
    HISTORY_CHANGES = 1000000,
    HISTORY_FEWEST = 12,
};

// One heap's changes, so that each of many processes can be followed without reading the others'.
struct heap_history {
    ARRAY(const struct snapshot_change *) changes;
    ARRAY(uint32_t) ends; // of each snapshot's, up to the last that has any
};

// One for each of the profile's heaps. They last while its history does not change.
struct heap_history *heap_histories_make(const struct profile *profile);
void heap_histories_free(struct heap_history *histories, const struct profile *profile); // or NULL

struct change_range {
    const struct snapshot_change **items;
    size_t count;
};

struct change_range heap_history_at(const struct heap_history *history, size_t snapshot);

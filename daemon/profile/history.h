// A profile's snapshots: taking them, and thinning them as they age.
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

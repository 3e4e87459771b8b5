// Drops a profile's past, so that a session with no end stays within bounds.
#pragma once

#include "daemon/profile/profile.h"

// The new index of each old one, or PROFILE_NONE.
struct renumbering {
    uint32_t *processes;
    uint32_t *heaps;
    uint32_t *sites;
    uint32_t *groups;
};

// Removes the snapshots, the past accounts, and the processes for which `is_kept` is false with all
// that is theirs. Strings, modules and locations keep their indexes.
struct renumbering profile_prune(struct profile *profile, const bool *is_kept);

void renumbering_free(struct renumbering *renumbering);

// Whose live blocks count in a selection.
//
// A process that has ended holds nothing, unless what it held at its end is what was asked for. A
// block that forked processes have in common counts once.
#pragma once

#include "daemon/analysis/select/selection.h"

// Sets `holders`, once the processes are picked.
void holders_find(struct selection *selection);

// The pid in a moment named end-PID, or 0.
uint32_t holders_pid_of_moment(const struct profile *profile, const struct query *query);

static inline bool holding_counts(enum holding holding, const struct profile_site *site)
{
    if (!site->is_inherited)
        return holding >= HOLDS_OWN;
    if (site->is_shared)
        return holding >= HOLDS_ALL;
    return holding >= (site->is_bequeathed ? HOLDS_UNSHARED : HOLDS_UNCLAIMED);
}

static inline const struct holder *holder_of(const struct selection *selection,
                                             const struct profile_site *site)
{
    return &selection->holders[selection->profile->heaps.items[site->heap].process];
}

// The snapshots up to a selection's moment, as the steps that each process's heap took. From its
// end on, a process holds nothing.
#pragma once

#include "daemon/analysis/select/selection.h"

// What one snapshot changed at one selected site.
struct replay_step {
    uint32_t snapshot;
    bool had_ended, has_ended; // its process, before and after the step; use replay_live()
    const struct snapshot_change *before, *after;
    double live_bytes, allocated_bytes; // of the process's heap, after this step
};

static inline struct tally replay_live_before(const struct replay_step *step)
{
    return step->had_ended ? (struct tally){0} : step->before->live;
}

static inline struct tally replay_live(const struct replay_step *step)
{
    return step->has_ended ? (struct tally){0} : step->after->live;
}

typedef ARRAY(struct replay_step) replay_steps;

struct replay {
    const struct profile *profile;
    replay_steps *of_heaps;
};

// The steps of all parts add up, unless they are with the sites that another process is charged
// with.
void replay_init(struct replay *replay, const struct selection *selection);
void replay_init_with_shared(struct replay *replay, const struct selection *selection);
void replay_free(struct replay *replay);

// Oldest first.
static inline const replay_steps *replay_of_part(const struct replay *replay,
                                                 const struct heap_part *part)
{
    return &replay->of_heaps[part->heap - replay->profile->heaps.items];
}

// Whether the step is the last that its snapshot has in the list.
static inline bool replay_ends_snapshot(const replay_steps *steps, const struct replay_step *step)
{
    return step + 1 == steps->items + steps->count || step[1].snapshot != step->snapshot;
}

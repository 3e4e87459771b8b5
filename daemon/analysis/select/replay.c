#include "daemon/analysis/select/replay.h"

#include "daemon/analysis/select/holders.h"
#include "daemon/base/memory.h"

struct walk {
    struct replay *replay;
    const struct snapshot_change **latest; // of each site; NULL if it is not replayed
    bool *has_ended;                       // of each heap
};

static void add_step(struct walk *walk, uint32_t snapshot, const struct snapshot_change *change,
                     bool is_end)
{
    uint32_t heap = walk->replay->profile->sites.items[change->site].heap;
    replay_steps *steps = &walk->replay->of_heaps[heap];
    struct replay_step step = {snapshot, walk->has_ended[heap], walk->has_ended[heap] || is_end,
                               walk->latest[change->site], change};
    struct replay_step last = steps->count ? steps->items[steps->count - 1] : step;
    step.live_bytes =
        last.live_bytes + (replay_live(&step).bytes - replay_live_before(&step).bytes);
    step.allocated_bytes =
        last.allocated_bytes + (step.after->allocated.bytes - step.before->allocated.bytes);
    *array_push(steps) = step;
    walk->latest[change->site] = change;
}

static void end_part_if_due(struct walk *walk, const struct heap_part *part, uint32_t snapshot)
{
    const struct profile *profile = walk->replay->profile;
    bool *has_ended = &walk->has_ended[part->heap - profile->heaps.items];

    if (*has_ended || part->process->ending == PROCESS_RUNNING ||
        part->process->end_time > profile->snapshots.items[snapshot].time)
        return;
    array_for_each (site, &part->sites)
        if (walk->latest[*site] && !tally_is_empty(&walk->latest[*site]->live))
            add_step(walk, snapshot, walk->latest[*site], true);
    *has_ended = true;
}

static void init(struct replay *replay, const struct selection *selection, bool with_shared)
{
    static const struct snapshot_change untouched;
    const struct profile *profile = selection->profile;
    struct walk walk = {replay, memory_zeroed(profile->sites.count + 1, sizeof *walk.latest),
                        memory_zeroed(profile->heaps.count + 1, sizeof *walk.has_ended)};

    *replay =
        (struct replay){profile, memory_zeroed(profile->heaps.count + 1, sizeof *replay->of_heaps)};
    array_for_each (heap, &selection->heaps)
        array_for_each (part, &heap->parts)
            array_for_each (index, &part->sites) {
                const struct profile_site *site = &profile->sites.items[*index];
                if (with_shared || holding_counts(holder_of(selection, site)->while_running, site))
                    walk.latest[*index] = &untouched;
            }

    for (uint32_t i = 0; i < selection->snapshot_count; i++) {
        array_for_each (heap, &selection->heaps)
            array_for_each (part, &heap->parts)
                end_part_if_due(&walk, part, i);
        array_for_each (change, &profile->snapshots.items[i].changes)
            if (walk.latest[change->site])
                add_step(&walk, i, change, false);
    }
    free((void *)walk.latest);
    free(walk.has_ended);
}

void replay_init(struct replay *replay, const struct selection *selection)
{
    init(replay, selection, false);
}

void replay_init_with_shared(struct replay *replay, const struct selection *selection)
{
    init(replay, selection, true);
}

void replay_free(struct replay *replay)
{
    for (size_t i = 0; i < replay->profile->heaps.count; i++)
        array_free(&replay->of_heaps[i]);
    free(replay->of_heaps);
}

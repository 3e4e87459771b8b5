#include "daemon/analysis/select/replay.h"

#include "daemon/base/memory.h"

static void add_step(replay_steps *steps, struct replay_step step)
{
    struct replay_step last = steps->count ? steps->items[steps->count - 1] : step;

    step.live_bytes = last.live_bytes + (step.after->live.bytes - step.before->live.bytes);
    step.allocated_bytes =
        last.allocated_bytes + (step.after->allocated.bytes - step.before->allocated.bytes);
    *array_push(steps) = step;
}

void replay_init(struct replay *replay, const struct selection *selection)
{
    static const struct snapshot_change untouched;
    const struct profile *profile = selection->profile;
    const struct snapshot_change **latest = memory_zeroed(profile->sites.count + 1, sizeof *latest);

    replay->profile = profile;
    replay->of_heaps = memory_zeroed(profile->heaps.count + 1, sizeof *replay->of_heaps);

    array_for_each (heap, &selection->heaps)
        array_for_each (part, &heap->parts)
            array_for_each (site, &part->sites)
                latest[*site] = &untouched;

    for (uint32_t i = 0; i < selection->snapshot_count; i++) {
        array_for_each (change, &profile->snapshots.items[i].changes) {
            if (!latest[change->site])
                continue;
            replay_steps *steps = &replay->of_heaps[profile->sites.items[change->site].heap];
            add_step(steps, (struct replay_step){i, latest[change->site], change});
            latest[change->site] = change;
        }
    }
    free((void *)latest);
}

void replay_free(struct replay *replay)
{
    for (size_t i = 0; i < replay->profile->heaps.count; i++)
        array_free(&replay->of_heaps[i]);
    free(replay->of_heaps);
}

#include "daemon/analysis/totals/footprint.h"

#include "daemon/base/memory.h"

// The parts' resident sizes in the last snapshot that has any by the selection's moment.
static void add_resident(struct footprint *footprint, const struct selection *selection,
                         const struct selected_heap *heap)
{
    const struct profile *profile = selection->profile;
    size_t count = selection->snapshot_count;

    while (count > 0 && profile->snapshots.items[count - 1].rss.count == 0)
        count--;
    if (count == 0)
        return;

    bool *has_heap = memory_zeroed(profile->processes.count, sizeof *has_heap);
    uint64_t proportional = 0;
    size_t processes = 0;
    bool has_shares = false;

    array_for_each (part, &heap->parts)
        has_heap[part->heap->process] = true;
    array_for_each (rss, &profile->snapshots.items[count - 1].rss) {
        if (!has_heap[rss->process])
            continue;
        processes++;
        footprint->resident += rss->bytes;
        footprint->own_resident += rss->own_bytes;
        proportional += rss->proportional_bytes ? rss->proportional_bytes : rss->bytes;
        has_shares |= rss->proportional_bytes > 0;
    }
    free(has_heap);

    footprint->is_proportional = processes > 1 && has_shares;
    if (footprint->is_proportional) {
        footprint->resident = proportional;
        footprint->own_resident = 0;
    }
}

struct footprint footprint_of(const struct selection *selection, const struct selected_heap *heap)
{
    const struct heap_part *highest = &heap->parts.items[0];

    if (heap->lacks_frees)
        return (struct footprint){0};
    if (selection->metric != METRIC_LIVE && selection_has(selection, METRIC_PEAK))
        return (struct footprint){true, heap->totals[METRIC_PEAK].bytes,
                                  highest->heap->peak_capacity, highest->process->peak_rss,
                                  highest->process->peak_own_rss};

    struct footprint footprint = {false, heap->totals[METRIC_LIVE].bytes};
    add_resident(&footprint, selection, heap);
    array_for_each (part, &heap->parts)
        if (!selection->past && selection->holders[part->heap->process].now != HOLDS_NOTHING)
            footprint.reserved += part->heap->capacity;
    return footprint;
}

#include "daemon/analysis/totals/footprint.h"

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

    array_for_each (rss, &profile->snapshots.items[count - 1].rss) {
        array_for_each (part, &heap->parts) {
            if (part->heap->process != rss->process)
                continue;
            footprint->resident += rss->bytes;
            footprint->own_resident += rss->own_bytes;
        }
    }
}

struct footprint footprint_of(const struct selection *selection, const struct selected_heap *heap)
{
    const struct heap_part *highest = &heap->parts.items[0];

    if (selection->metric != METRIC_LIVE && selection_has(selection, METRIC_PEAK))
        return (struct footprint){true, heap->totals[METRIC_PEAK].bytes,
                                  highest->heap->peak_capacity, highest->process->peak_rss,
                                  highest->process->peak_own_rss};

    struct footprint footprint = {false, heap->totals[METRIC_LIVE].bytes};
    add_resident(&footprint, selection, heap);
    array_for_each (part, &heap->parts)
        footprint.reserved += selection->past ? 0 : part->heap->capacity;
    return footprint;
}

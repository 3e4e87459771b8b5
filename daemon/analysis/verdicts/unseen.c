#include "daemon/analysis/verdicts/unseen.h"

#include "daemon/base/memory.h"

enum { LEAST_UNSEEN = 64 << 20, LEAST_RATIO = 4 };

// A block of glibc's takes at least 32 bytes, so a heap of tiny ones would seem to be unseen.
enum { SMALLEST_BLOCK = 32 };

static double growth_of(const struct profile_process *process)
{
    return (double)process->peak_anonymous - (double)process->first_anonymous;
}

// Returns a tally for each process, which the caller frees. The query's filters play no part. Heaps
// that nest are counted twice, and one that lacks frees by all that it allocated. Both err on the
// side of no warning.
static struct tally *sum_peaks(const struct profile *profile)
{
    struct tally *peaks = memory_zeroed(profile->processes.count, sizeof *peaks);

    array_for_each (site, &profile->sites) {
        const struct profile_heap *heap = &profile->heaps.items[site->heap];
        if (!heap_is_total(profile_text(profile, heap->name)))
            tally_add(&peaks[heap->process], heap->lacks_frees ? &site->totals->allocated
                                                               : profile_site_peak(profile, site));
    }
    return peaks;
}

static int compare_sizes(const void *left, const void *right)
{
    const struct unseen_memory *first = left;
    const struct unseen_memory *second = right;

    return order_by_amount(first->anonymous, second->anonymous, (uintptr_t)first->process,
                           (uintptr_t)second->process);
}

unseen_list unseen_find(const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    struct tally *peaks = NULL;
    unseen_list list = {0};

    if (selection->query->heaps.count || profile->lacks & LACKS_PEAK)
        return list;

    array_for_each (process, &profile->processes) {
        double anonymous = growth_of(process);
        if (anonymous <= LEAST_UNSEEN || !filter_wants_process(selection->query, profile, process))
            continue;

        peaks = peaks ? peaks : sum_peaks(profile);
        const struct tally *peak = &peaks[process - profile->processes.items];
        double most_seen = tally_confidence(peak->bytes, peak->bytes_variance).high;
        if (anonymous > LEAST_RATIO * fmax(most_seen, peak->blocks * SMALLEST_BLOCK))
            *array_push(&list) = (struct unseen_memory){process, anonymous, peak->bytes};
    }
    if (list.count)
        qsort(list.items, list.count, sizeof *list.items, compare_sizes);
    free(peaks);
    return list;
}

#include "daemon/profile/history.h"

#include <math.h>
#include <string.h>

#include "daemon/base/memory.h"

static int compare_sites(const void *left, const void *right)
{
    uint32_t first = *(const uint32_t *)left;
    uint32_t second = *(const uint32_t *)right;
    return (first > second) - (first < second);
}

struct profile_snapshot *history_take(struct profile *profile, uint64_t time, uint32_t name)
{
    struct profile_snapshot *snapshot = array_push(&profile->snapshots);
    size_t count = profile->changed_sites.count;

    *snapshot = (struct profile_snapshot){.time = time, .name = name};
    if (count == 0)
        return snapshot;

    // Changes are kept in order of site, so that two snapshots merge in one pass.
    qsort(profile->changed_sites.items, count, sizeof(uint32_t), compare_sites);
    struct snapshot_change *change = array_extend(&snapshot->changes, count);
    array_for_each (index, &profile->changed_sites) {
        struct profile_site *site = &profile->sites.items[*index];
        *change++ = (struct snapshot_change){*index, site->totals->allocated, site->totals->live};
        site->changed = false;
    }
    profile->changed_sites.count = 0;
    return snapshot;
}

// The changes in `old` to sites that `next` does not change again.
static size_t count_surviving(const struct profile_snapshot *old,
                              const struct profile_snapshot *next)
{
    size_t count = 0;
    size_t at = 0;

    array_for_each (change, &old->changes) {
        while (at < next->changes.count && next->changes.items[at].site < change->site)
            at++;
        count += at == next->changes.count || next->changes.items[at].site != change->site;
    }
    return count;
}

// In place, from the end, and to the exact size: a session merges for months, and arrays that came
// and went in all sizes would fragment the daemon's heap.
static void merge_into_next(struct profile *profile, size_t index)
{
    struct profile_snapshot *old = &profile->snapshots.items[index];
    struct profile_snapshot *next = old + 1;
    size_t from_old = old->changes.count;
    size_t from_next = next->changes.count;
    size_t to = from_next + count_surviving(old, next);

    if (to > next->changes.capacity) {
        next->changes.items = memory_resize(next->changes.items, to, sizeof *next->changes.items);
        next->changes.capacity = to;
    }
    next->changes.count = to;

    struct snapshot_change *merged = next->changes.items;
    while (to > from_next) {
        const struct snapshot_change *older = &old->changes.items[from_old - 1];
        if (from_next > 0 && merged[from_next - 1].site >= older->site) {
            from_old -= merged[from_next - 1].site == older->site;
            merged[--to] = merged[--from_next];
        } else {
            merged[--to] = *older;
            from_old--;
        }
    }

    array_free(&old->changes);
    array_free(&old->rss);
    memmove(old, next, (--profile->snapshots.count - index) * sizeof *old);
}

// Finds the snapshot of one kind whose removal leaves the smallest gap for its age.
static size_t least_missed(const struct profile *profile, bool named)
{
    const struct profile_snapshot *snapshots = profile->snapshots.items;
    size_t last = profile->snapshots.count - 1;
    double now = (double)snapshots[last].time;
    double span = now - (double)snapshots[0].time;
    double least = INFINITY;
    size_t choice = last;

    for (size_t i = 0; i < last; i++) {
        double before = i ? (double)snapshots[i - 1].time : 0;
        double gap = (double)snapshots[i + 1].time - before;
        double loss = gap / (now - (double)snapshots[i].time + span / 4 + 1);
        if ((snapshots[i].name != 0) == named && loss < least) {
            least = loss;
            choice = i;
        }
    }
    return choice;
}

void history_thin(struct profile *profile)
{
    for (;;) {
        size_t named = 0;
        size_t changes = 0;
        array_for_each (snapshot, &profile->snapshots) {
            named += snapshot->name != 0;
            changes += snapshot->changes.count;
        }

        size_t timed = profile->snapshots.count - named;
        bool is_heavy = changes > HISTORY_CHANGES + profile->sites.count;
        if (timed > (is_heavy ? HISTORY_FEWEST : HISTORY_TIMED))
            merge_into_next(profile, least_missed(profile, false));
        else if (named > (is_heavy ? HISTORY_FEWEST : HISTORY_NAMED))
            merge_into_next(profile, least_missed(profile, true));
        else
            return;
    }
}

struct heap_history *heap_histories_make(const struct profile *profile)
{
    struct heap_history *histories = memory_zeroed(profile->heaps.count, sizeof *histories);

    for (size_t i = 0; i < profile->snapshots.count; i++) {
        array_for_each (change, &profile->snapshots.items[i].changes) {
            struct heap_history *history = &histories[profile->sites.items[change->site].heap];
            while (history->ends.count <= i)
                *array_push(&history->ends) = (uint32_t)history->changes.count;
            *array_push(&history->changes) = change;
            history->ends.items[i]++;
        }
    }
    return histories;
}

void heap_histories_free(struct heap_history *histories, const struct profile *profile)
{
    for (size_t i = 0; histories && i < profile->heaps.count; i++) {
        array_free(&histories[i].changes);
        array_free(&histories[i].ends);
    }
    free(histories);
}

struct change_range heap_history_at(const struct heap_history *history, size_t snapshot)
{
    if (snapshot >= history->ends.count)
        return (struct change_range){0};

    uint32_t start = snapshot ? history->ends.items[snapshot - 1] : 0;
    return (struct change_range){history->changes.items + start,
                                 history->ends.items[snapshot] - start};
}

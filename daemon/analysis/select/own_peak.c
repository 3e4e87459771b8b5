#include "daemon/analysis/select/own_peak.h"

#include "daemon/analysis/select/numbering.h"
#include "daemon/base/memory.h"

enum { BY_THREAD, BY_TAG, KINDS };

// What the filters have done to the sites of a group.
struct group_state {
    bool has_kept, has_dropped;
};

// The same for a heap of the profile.
struct heap_state {
    struct tally peak; // of all its sites
    bool has_dropped, has_inherited;
    double largest_block; // of the kept sites, at least
    struct cover {
        bool has_gap; // a kept site is in no group
        double high;  // the sum of the highest that their peaks can be
        uint32_t count;
        bool is_exact;      // they have no other sites
        struct tally least; // the highest peak of a group that is kept whole
    } covers[KINDS];        // the groups that have a kept site
};

struct search {
    const struct selection *selection;
    struct numbering keys; // of the groups, in their order
    struct group_state *groups;
    struct heap_state *heaps;
};

static uint64_t key_of(uint32_t heap, bool is_tag, uint32_t name)
{
    return (uint64_t)name << 32 | heap << 1 | is_tag;
}

static struct confidence interval_of(const struct profile_heap *heap, const struct tally *tally)
{
    struct selected_heap alone = {.widest_interval = heap->widest_interval > heap->interval
                                                         ? heap->widest_interval
                                                         : heap->interval};
    return selection_confidence(&alone, tally, false);
}

static void visit_site(struct search *search, uint32_t index)
{
    const struct profile *profile = search->selection->profile;
    const struct profile_site *site = &profile->sites.items[index];
    const struct tally *allocated = &site->totals->allocated;
    struct heap_state *heap = &search->heaps[site->heap];
    bool is_kept = filter_keeps(&search->selection->filter, site);

    tally_add(&heap->peak, selection_tally(search->selection, index, METRIC_PEAK));
    heap->has_dropped |= !is_kept;
    heap->has_inherited |= is_kept && site->is_inherited;
    if (is_kept && allocated->blocks > 0 && allocated->bytes_variance == 0)
        heap->largest_block =
            fmax(heap->largest_block, floor(allocated->bytes / allocated->blocks));

    for (int kind = 0; kind < KINDS; kind++) {
        uint32_t group = numbering_of(
            &search->keys, key_of(site->heap, kind, kind == BY_TAG ? site->tag : site->thread));
        if (group >= profile->groups.count)
            heap->covers[kind].has_gap |= is_kept;
        else
            *(is_kept ? &search->groups[group].has_kept : &search->groups[group].has_dropped) =
                true;
    }
}

static void visit_group(struct search *search, const struct profile_group *group)
{
    const struct profile *profile = search->selection->profile;
    const struct group_state *state =
        &search
             ->groups[numbering_of(&search->keys, key_of(group->heap, group->is_tag, group->name))];
    struct cover *cover = &search->heaps[group->heap].covers[group->is_tag];

    if (!state->has_kept)
        return;
    cover->high += interval_of(&profile->heaps.items[group->heap], &group->peak).high;
    cover->is_exact = ++cover->count == 1 && !state->has_dropped;
    if (!state->has_dropped && group->peak.bytes > cover->least.bytes)
        cover->least = group->peak;
}

static void raise_least(struct own_peak *peak, const struct tally *tally)
{
    if (tally->bytes > peak->least.bytes)
        peak->least = *tally;
}

static struct own_peak find(const struct heap_state *state, const struct heap_part *part)
{
    struct own_peak peak = {part->totals[METRIC_PEAK], interval_of(part->heap, &state->peak).high,
                            !state->has_dropped};

    if (peak.is_known)
        return peak;
    for (const struct cover *cover = state->covers; cover < state->covers + KINDS; cover++) {
        if (!cover->has_gap && cover->is_exact)
            return (struct own_peak){cover->least, cover->high, true};
        if (!cover->has_gap)
            peak.most = fmin(peak.most, cover->high);
        raise_least(&peak, &cover->least);
    }
    if (!state->has_inherited)
        peak.most = fmin(peak.most, interval_of(part->heap, &part->totals[METRIC_ALLOCATED]).high);
    raise_least(&peak, &part->totals[METRIC_LIVE]);
    raise_least(&peak, &(struct tally){.bytes = state->largest_block});
    peak.most = fmax(peak.most, peak.least.bytes);
    peak.is_known = peak.least.bytes_variance == 0 && peak.most == peak.least.bytes;
    return peak;
}

// A recording from before a name was one heap may have several of one name in a process.
static void add_namesakes(struct selected_heap *heap, size_t process_count)
{
    double *sums = memory_zeroed(process_count, sizeof *sums);

    array_for_each (part, &heap->parts)
        sums[part->heap->process] += part->own_peak.most;
    array_for_each (part, &heap->parts) {
        part->own_peak.is_known &= sums[part->heap->process] == part->own_peak.most;
        part->own_peak.most = sums[part->heap->process];
    }
    free(sums);
}

void own_peaks_find(struct selection *selection)
{
    const struct profile *profile = selection->profile;
    bool is_filtered = query_filters_sites(selection->query);
    struct search search = {
        .selection = selection,
        .groups = memory_zeroed(profile->groups.count + 1, sizeof *search.groups),
        .heaps = memory_zeroed(profile->heaps.count + 1, sizeof *search.heaps),
    };

    if (is_filtered) {
        array_for_each (group, &profile->groups)
            numbering_of(&search.keys, key_of(group->heap, group->is_tag, group->name));
        for (uint32_t site = 0; site < profile->sites.count; site++)
            visit_site(&search, site);
        array_for_each (group, &profile->groups)
            visit_group(&search, group);
    }

    array_for_each (heap, &selection->heaps) {
        array_for_each (part, &heap->parts) {
            struct heap_state *state = &search.heaps[part->heap - profile->heaps.items];
            if (!is_filtered)
                state->peak = part->totals[METRIC_PEAK];
            part->own_peak = find(state, part);
        }
        add_namesakes(heap, profile->processes.count);
    }
    numbering_free(&search.keys);
    free(search.groups);
    free(search.heaps);
}

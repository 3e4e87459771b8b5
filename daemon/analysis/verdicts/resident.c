#include "daemon/analysis/verdicts/resident.h"

#include <math.h>
#include <string.h>

#include "daemon/analysis/select/resident_view.h"
#include "daemon/base/memory.h"

enum { SMALL_PROCESS = 8 << 20, LEAST_GAIN = 4 << 20, FEWEST_ARENAS = 3 };

// Of the whole.
static const double LEAST_SHARE_LISTED = 0.002;
static const double LEAST_ERROR_SHOWN = 0.005;
static const double LEAST_SHARE_SHOWN = 0.02;
static const double LEAST_SHARE_STANDING_OUT = 0.05;
static const double LEAST_SHARE_GAINED = 0.1;

struct gathering {
    struct grouping grouping;
    struct numbering names, owners[PART_COUNT], heaps[PART_COUNT];
    struct resident_summary_part parts[PART_COUNT];
};

// A file is one owner, whichever stacks mapped it. It has a stack only if that mapped all of it.
static void add_owner(struct gathering *gathering, const struct resident_site *site,
                      struct resident_owner owner)
{
    struct resident_summary_part *part = &gathering->parts[site->part];
    bool is_by_stack = owner.node && !(site->part == PART_FILES && site->label);
    uint32_t number =
        numbering_of_pair(&gathering->owners[site->part],
                          numbering_of_pair(&gathering->names, site->label, site->heap),
                          is_by_stack ? 1 + grouping_index(&gathering->grouping, owner.node) : 0);

    if (number == part->owners.count) {
        *array_push(&part->owners) = owner;
        return;
    }

    struct resident_owner *known = &part->owners.items[number];
    tally_add(&known->tally, &owner.tally);
    if (!is_by_stack && known->node &&
        (!owner.node || grouping_index(&gathering->grouping, owner.node) !=
                            grouping_index(&gathering->grouping, known->node)))
        known->node = 0;
}

static void add_site(struct gathering *gathering, struct resident_summary *summary, uint32_t index)
{
    const struct profile *profile = summary->selection->profile;
    const struct resident_site *site = &summary->selection->derived->resident_sites.items[index];
    struct resident_summary_part *part = &gathering->parts[site->part];
    struct resident_owner owner = {0, profile_text(profile, site->label),
                                   profile_text(profile, site->heap),
                                   *selection_tally(summary->selection, index, METRIC_LIVE)};

    tally_add(&part->tally, &owner.tally);
    if (site->heap) {
        struct resident_owner *heap =
            numbered_item(&part->heaps, numbering_of(&gathering->heaps[site->part], site->heap));
        *heap = (struct resident_owner){0, "", owner.heap, heap->tally};
        tally_add(&heap->tally, &owner.tally);
    }

    // Hidden frames and wrappers may leave nothing of a stack but its labels.
    if (site->has_stack)
        owner.node = call_tree_place(&summary->tree, profile->sites.items[index].node);
    if (call_tree_frame(&summary->tree, owner.node)->kind == FRAME_LABEL)
        owner.node = 0;
    if (owner.node || site->label || site->heap)
        add_owner(gathering, site, owner);
}

static int compare_owners(const void *left, const void *right)
{
    const struct resident_owner *first = left;
    const struct resident_owner *second = right;
    int order = order_by_amount(first->tally.bytes, second->tally.bytes, first->node, second->node);

    return order ? order : strcmp(first->label, second->label);
}

static void sort_owners(resident_owners *owners)
{
    if (owners->count)
        qsort(owners->items, owners->count, sizeof *owners->items, compare_owners);
}

static int compare_parts(const void *left, const void *right)
{
    const struct resident_summary_part *first = left;
    const struct resident_summary_part *second = right;

    return order_by_amount(first->tally.bytes, second->tally.bytes, first->part, second->part);
}

static void cut_owners(struct resident_summary_part *part, size_t limit)
{
    for (; part->owners.count > limit; part->rest_count++)
        tally_add(&part->rest, &part->owners.items[--part->owners.count].tally);
}

static bool is_worth_it(const struct resident_summary *summary, double bytes)
{
    return bytes >= LEAST_GAIN &&
           bytes >= LEAST_SHARE_GAINED * (double)summary->selection->derived->choice.total;
}

// The site must be guilty even if sampling has made it look worse than it is.
static void advise_on_pins(struct resident_summary *summary, const resident_owners *pins)
{
    array_for_each (owner, pins) {
        if (!resident_is_pin(PART_FREED, owner))
            continue;
        if (is_worth_it(summary, selection_confidence(summary->heap, &owner->tally, false).low))
            *array_push(&summary->advice) =
                (struct advice){ADVICE_MOVE_SITE, owner->tally.bytes, *owner};
        return;
    }
}

static void advise_on_allocators(struct resident_summary *summary)
{
    struct advice trim = {ADVICE_TRIM};
    struct advice arenas = {ADVICE_ARENAS};
    struct advice decay = {ADVICE_DECAY};

    array_for_each (chosen, &summary->selection->derived->choice.accounts) {
        const struct account_figures *figures = &chosen->account->figures;
        double weight =
            (double)chosen->parts[PART_FREED] / fmax((double)figures->parts[PART_FREED], 1);

        if (figures->allocator == ALLOCATOR_JEMALLOC)
            decay.bytes += weight * (double)figures->releasable;
        if (figures->allocator != ALLOCATOR_GLIBC)
            continue;
        trim.bytes += weight * (double)figures->releasable;
        if (figures->arenas >= FEWEST_ARENAS) {
            arenas.bytes += weight * (double)figures->freed_in_other_arenas;
            arenas.arenas = figures->arenas > arenas.arenas ? figures->arenas : arenas.arenas;
        }
    }

    const struct advice candidates[] = {trim, arenas, decay};
    for (size_t i = 0; i < COUNT_OF(candidates); i++)
        if (is_worth_it(summary, candidates[i].bytes))
            *array_push(&summary->advice) = candidates[i];
}

static void finish_part(struct resident_summary *summary, struct resident_summary_part *part,
                        size_t most_owners)
{
    char *label = resident_view_label(part->part);

    derived_group_variance(summary->selection->derived, label, &part->tally.bytes_variance);
    free(label);

    sort_owners(&part->heaps);
    sort_owners(&part->owners);
    if (part->part == PART_FREED)
        advise_on_pins(summary, &part->owners);
    cut_owners(part, most_owners);
}

void resident_summary_make(struct resident_summary *summary, const struct selection *selection,
                           uint32_t callers, size_t most_owners)
{
    struct gathering gathering = {{&summary->tree, callers}};

    *summary = (struct resident_summary){selection, &selection->heaps.items[0]};
    summary->ranks_pins = resident_view_ranks_pins(selection->derived);
    call_tree_init(&summary->tree, selection, CALL_TREE_OF_SITES);
    call_tree_begin(&summary->tree, summary->heap->name);
    array_for_each (process, &summary->heap->parts)
        array_for_each (site, &process->sites)
            add_site(&gathering, summary, *site);

    for (enum resident_part part = 0; part < PART_COUNT; part++) {
        gathering.parts[part].part = part;
        finish_part(summary, &gathering.parts[part], most_owners);
        if (gathering.parts[part].tally.bytes > 0)
            *array_push(&summary->parts) = gathering.parts[part];
        numbering_free(&gathering.owners[part]);
        numbering_free(&gathering.heaps[part]);
    }
    if (summary->parts.count)
        qsort(summary->parts.items, summary->parts.count, sizeof *summary->parts.items,
              compare_parts);
    if (!query_filters_sites(selection->query))
        advise_on_allocators(summary);

    grouping_free(&gathering.grouping);
    numbering_free(&gathering.names);
}

void resident_drop_minor_owners(struct resident_summary *summary)
{
    double least = LEAST_SHARE_LISTED * summary->heap->totals[METRIC_LIVE].bytes;

    array_for_each (part, &summary->parts) {
        size_t kept = 0;
        while (kept < part->owners.count && part->owners.items[kept].tally.bytes >= least)
            kept++;

        // "1 more" would take a line too, and "9 more" alone would name nobody.
        if (part->rest_count + part->owners.count - kept > 1)
            cut_owners(part, kept ? kept : 1);
        if (part->tally.bytes < least)
            part->owners.count = part->rest_count = 0;
    }
}

void resident_summary_free(struct resident_summary *summary)
{
    array_for_each (part, &summary->parts) {
        array_free(&part->heaps);
        array_free(&part->owners);
    }
    array_free(&summary->parts);
    array_free(&summary->advice);
    call_tree_free(&summary->tree);
}

bool resident_leads(const struct selection *selection)
{
    const struct account_choice *choice = &selection->derived->choice;

    return !query_filters_sites(selection->query) &&
           2 * (choice->parts[PART_LIVE] + choice->parts[PART_EARLIER]) < choice->total;
}

bool resident_is_small(const struct selection *selection)
{
    const struct account_choice *choice = &selection->derived->choice;

    return choice->total - choice->parts[PART_PROFILER] + choice->swapped < SMALL_PROCESS;
}

bool resident_stands_out(const struct resident_summary *summary, const struct tally *tally)
{
    return tally->bytes >= LEAST_SHARE_STANDING_OUT * summary->heap->totals[METRIC_LIVE].bytes;
}

bool resident_matters(const struct resident_summary *summary, const struct tally *tally)
{
    return tally->bytes >= LEAST_SHARE_SHOWN * summary->heap->totals[METRIC_LIVE].bytes;
}

bool resident_error_shows(const struct resident_summary *summary, const struct tally *tally)
{
    return 2 * sqrt(tally->bytes_variance) >
           LEAST_ERROR_SHOWN * summary->heap->totals[METRIC_LIVE].bytes;
}

#include "daemon/analysis/verdicts/suspects.h"

#include <math.h>

#include "daemon/analysis/select/numbering.h"
#include "daemon/analysis/totals/ranking.h"
#include "daemon/base/memory.h"
#include "daemon/base/units.h"

enum { FEWEST_SNAPSHOTS = 6, FEWEST_CHANGES = 3 };

static const uint64_t SHORTEST_RUN = 2 * SECOND;

// The shares of a run that are put down to starting up and to shutting down.
static const double START_UP = 0.2;
static const double SHUT_DOWN = 0.05;

// The sites of one stack, which differ in thread or tag, or several stacks together.
struct track {
    uint32_t node, site, stacks;
    bool is_shared;   // by stacks that are judged only with the others that end in their line
    float largest;    // the live bytes of `site`
    float final_live; // at the selection's moment
    struct tally live;
    struct growth_series series;
};

typedef ARRAY(struct track) track_list;

struct site_state {
    const struct snapshot_change *last; // as far as the history has been read
    uint32_t changes, stack;
    uint32_t track; // plus one; 0 for a site that is not followed
};

struct stack {
    uint32_t changes, track;
};

typedef ARRAY(struct stack) stack_list;

struct search {
    struct trends *trends;
    const struct selection *selection;
    const struct heap_part *part;
    // For each level: the time that it begins at, and how many snapshots there are by then.
    uint64_t times[GROWTH_LEVELS];
    size_t counts[GROWTH_LEVELS];
    size_t first; // the process's first snapshot
    struct site_state *sites;
    track_list tracks;
};

static size_t snapshots_by(const struct profile *profile, uint64_t time)
{
    size_t count = 0;

    while (count < profile->snapshots.count && profile->snapshots.items[count].time <= time)
        count++;
    return count;
}

// Returns false if the process's history is too short to judge.
static bool plan_periods(struct search *search)
{
    const struct profile *profile = search->selection->profile;
    const struct profile_process *process = search->part->process;
    bool has_ended =
        process->ending != PROCESS_RUNNING && process->end_time <= search->selection->time;
    uint64_t end = has_ended ? process->end_time : search->selection->time;
    uint64_t start = process->start_time;

    // A file that was rotated has no history before its first snapshot.
    if (profile->snapshots.items[0].time > start + SHORTEST_RUN)
        start = profile->snapshots.items[0].time;
    if (end < start || end - start < SHORTEST_RUN)
        return false;

    double span = (double)(end - start);
    double period = span * (1 - START_UP - (has_ended ? SHUT_DOWN : 0)) / GROWTH_PERIODS;
    for (int i = 0; i < GROWTH_LEVELS; i++) {
        uint64_t time = start + (uint64_t)ceil(span * START_UP + period * i);
        search->counts[i] = snapshots_by(profile, time);
        if (search->counts[i] == 0)
            search->counts[i] = 1;
        search->times[i] = profile->snapshots.items[search->counts[i] - 1].time;
    }

    search->first = start ? snapshots_by(profile, start - 1) : 0;
    return search->counts[GROWTH_PERIODS] >= search->counts[0] + FEWEST_SNAPSHOTS &&
           search->times[GROWTH_PERIODS - 1] > search->times[0];
}

static const struct snapshot_change *state_of(const struct search *search, uint32_t site)
{
    static const struct snapshot_change nothing;
    return search->sites[site].last ? search->sites[site].last : &nothing;
}

static void join_track(struct track *track, const struct track *part)
{
    if (part->largest >= track->largest) {
        track->largest = part->largest;
        track->node = part->node;
        track->site = part->site;
    }
    track->final_live += part->final_live;
}

// Finds the last state of each site that ever had something live, and counts its changes. If only
// the sites that end with live blocks were followed, a heap that replaces its blocks would seem to
// grow.
static void find_last_changes(struct search *search)
{
    for (size_t i = search->first; i < search->counts[GROWTH_PERIODS]; i++) {
        array_for_each (change, &search->selection->profile->snapshots.items[i].changes) {
            struct site_state *state = &search->sites[change->site];
            if (change->live.bytes > 0 || state->last) {
                state->last = change;
                state->changes++;
            }
        }
    }
}

// Returns each of the part's stacks, numbered by `grouping`. The caller frees the array.
static stack_list count_stack_changes(struct search *search, struct grouping *grouping)
{
    const struct profile_site *sites = search->selection->profile->sites.items;
    stack_list stacks = {0};

    array_for_each (site, &search->part->sites) {
        struct site_state *state = &search->sites[*site];
        if (!state->last)
            continue;
        state->stack =
            grouping_index(grouping, call_tree_place(&search->trends->tree, sites[*site].node));
        numbered_item(&stacks, state->stack)->changes += state->changes;
    }
    return stacks;
}

// A stack that seldom changed cannot be a suspect alone, and most are such, so those that end in
// one line share a track.
static void choose_tracks(struct search *search)
{
    struct grouping whole = {&search->trends->tree, RANKING_WHOLE_STACKS};
    struct grouping lines = {&search->trends->tree, 0};
    stack_list stacks = count_stack_changes(search, &whole);

    for (size_t i = 0; i < stacks.count; i++)
        if (stacks.items[i].changes < FEWEST_CHANGES)
            stacks.items[i].track = grouping_index(&lines, whole.nodes.items[i]);
    while (search->tracks.count < lines.nodes.count)
        array_push(&search->tracks)->is_shared = true;

    array_for_each (stack, &stacks) {
        if (stack->changes >= FEWEST_CHANGES) {
            stack->track = (uint32_t)search->tracks.count;
            array_push(&search->tracks);
        }
        search->tracks.items[stack->track].stacks++;
    }

    array_for_each (site, &search->part->sites) {
        struct site_state *state = &search->sites[*site];
        if (!state->last || state->stack >= stacks.count)
            continue;
        struct track own = {
            .node = whole.nodes.items[state->stack],
            .site = *site,
            .largest = (float)state->last->live.bytes,
            .final_live = (float)selection_tally(search->selection, *site, METRIC_LIVE)->bytes,
        };
        uint32_t track = stacks.items[state->stack].track;
        join_track(&search->tracks.items[track], &own);
        *state = (struct site_state){.track = track + 1};
    }

    array_free(&stacks);
    grouping_free(&lines);
    grouping_free(&whole);
}

static struct track *track_of(const struct search *search, uint32_t site)
{
    uint32_t number = search->sites[site].track;
    return number ? &search->tracks.items[number - 1] : NULL;
}

static void add_births(struct growth_level *born, const struct tally *before,
                       const struct tally *after)
{
    born->bytes += (float)fmax(0, after->bytes - before->bytes);
    born->blocks += (float)fmax(0, after->blocks - before->blocks);
    born->variance += (float)fmax(0, after->bytes_variance - before->bytes_variance);
}

static void replay(struct search *search, size_t index)
{
    array_for_each (change, &search->selection->profile->snapshots.items[index].changes) {
        struct track *track = track_of(search, change->site);
        if (!track)
            continue;

        const struct snapshot_change *before = state_of(search, change->site);
        if (index >= search->counts[0])
            add_births(&track->series.born, &before->allocated, &change->allocated);
        tally_add(&track->live, &change->live);
        tally_remove(&track->live, &before->live);
        search->sites[change->site].last = change;
    }
}

static void lower_levels(const struct search *search, size_t index, int level)
{
    array_for_each (change, &search->selection->profile->snapshots.items[index].changes) {
        struct track *track = track_of(search, change->site);
        if (track && track->live.bytes < track->series.levels[level].bytes)
            track->series.levels[level] = growth_level_of(&track->live);
    }
}

static void measure_levels(struct search *search)
{
    size_t next = search->first;

    for (int level = 0; level < GROWTH_LEVELS; level++) {
        for (; next < search->counts[level]; next++) {
            replay(search, next);
            if (level > 0)
                lower_levels(search, next, level - 1);
        }
        array_for_each (track, &search->tracks)
            track->series.levels[level] = growth_level_of(&track->live);
    }
}

static bool add_if_growing(const struct search *search, const struct track *track)
{
    if (!growth_is_sustained(&track->series))
        return false;

    struct leak_suspect *suspect = array_push(&search->trends->suspects);
    *suspect = (struct leak_suspect){
        .node = track->node,
        .site = track->site,
        .stacks = track->stacks,
        .process = search->part->process,
        .growth = growth_rise(&track->series),
        .from = search->times[0],
        .to = search->times[GROWTH_PERIODS],
        .is_freed_later = track->final_live < track->series.levels[GROWTH_PERIODS].bytes / 2,
    };
    suspect->rate = suspect->growth.bytes * (double)SECOND /
                    (double)(search->times[GROWTH_PERIODS - 1] - search->times[0]);
    for (int i = 0; i < GROWTH_LEVELS; i++)
        suspect->points[i] = track->series.levels[i].bytes;
    return true;
}

// A leak under a recursive caller is spread over stacks of a few blocks each.
static void judge_tracks(const struct search *search)
{
    struct grouping lines = {&search->trends->tree, 0};
    track_list pooled = {0};

    array_for_each (track, &search->tracks) {
        if (!track->is_shared && add_if_growing(search, track))
            continue;
        struct track *pool = numbered_item(&pooled, grouping_index(&lines, track->node));
        join_track(pool, track);
        growth_series_add(&pool->series, &track->series);
        pool->stacks += track->stacks;
    }

    array_for_each (pool, &pooled)
        add_if_growing(search, pool);
    array_free(&pooled);
    grouping_free(&lines);
}

static void search_part(struct search *search)
{
    array_for_each (site, &search->part->sites)
        search->sites[*site] = (struct site_state){0};
    find_last_changes(search);
    choose_tracks(search);
    measure_levels(search);
    judge_tracks(search);

    array_for_each (site, &search->part->sites)
        search->sites[*site].track = 0;
    search->tracks.count = 0;
}

static int compare_suspects(const void *left, const void *right)
{
    const struct leak_suspect *first = left;
    const struct leak_suspect *second = right;

    return order_by_amount(first->rate, second->rate, first->site, second->site);
}

void suspects_find(struct trends *trends, const struct selected_heap *heap)
{
    const struct profile *profile = trends->tree.selection->profile;
    struct search search = {trends, trends->tree.selection};

    trends->growth_basis = profile->snapshots.count ? TREND_TOO_SHORT : TREND_NO_DATA;
    if (profile->snapshots.count == 0)
        return;

    search.sites = memory_zeroed(profile->sites.count + 1, sizeof *search.sites);
    array_for_each (part, &heap->parts) {
        search.part = part;
        if (plan_periods(&search)) {
            trends->growth_basis = TREND_KNOWN;
            search_part(&search);
        }
    }

    if (trends->suspects.count)
        qsort(trends->suspects.items, trends->suspects.count, sizeof *trends->suspects.items,
              compare_suspects);
    array_free(&search.tracks);
    free(search.sites);
}

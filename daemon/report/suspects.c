#include "daemon/report/suspects.h"

#include <math.h>

#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/report/growth.h"
#include "daemon/report/ranking.h"

_Static_assert((int)TREND_POINTS == GROWTH_LEVELS, "a suspect's points are its series' levels");

enum { FEWEST_SNAPSHOTS = 6 };

static const uint64_t SHORTEST_RUN = 2 * SECOND;

// The shares of a run that are put down to starting up and to shutting down.
static const double START_UP = 0.2;
static const double SHUT_DOWN = 0.05;

// The sites of one stack, which differ in thread or tag, or several stacks together.
struct track {
    uint32_t node, site, stacks;
    float largest;   // the live bytes of `site`
    float live_then; // at the selection's moment
    struct tally live;
    struct growth_series series;
};

typedef ARRAY(struct track) track_list;

struct search {
    struct trends *trends;
    const struct selection *selection;
    const struct heap_part *part;
    // For each level: the time that it begins at, and how many snapshots there are by then.
    uint64_t times[GROWTH_LEVELS];
    size_t counts[GROWTH_LEVELS];
    size_t first;                          // the process's first snapshot
    const struct snapshot_change **states; // of each site, as far as the history was replayed
    uint32_t *track_of_site;               // plus one; 0 for a site that is not followed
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
    return search->states[site] ? search->states[site] : &nothing;
}

static void join_track(struct track *track, const struct track *part)
{
    if (part->largest > track->largest) {
        track->largest = part->largest;
        track->node = part->node;
        track->site = part->site;
    }
    track->live_then += part->live_then;
}

// Follows only the stacks that have something live at the end of the periods.
static void choose_tracks(struct search *search)
{
    const struct profile *profile = search->selection->profile;
    struct call_tree *tree = &search->trends->tree;
    struct grouping stacks = {tree, RANKING_WHOLE_STACKS};

    for (size_t i = search->first; i < search->counts[GROWTH_PERIODS]; i++)
        array_for_each (change, &profile->snapshots.items[i].changes)
            search->states[change->site] = change;

    array_for_each (site, &search->part->sites) {
        struct track own = {.site = *site, .largest = (float)state_of(search, *site)->live.bytes};
        if (own.largest <= 0)
            continue;
        own.node = call_tree_place(tree, profile->sites.items[*site].node);
        own.live_then = (float)selection_tally(search->selection, *site, METRIC_LIVE)->bytes;

        uint32_t index = grouping_index(&stacks, own.node);
        if (index == search->tracks.count)
            array_push(&search->tracks)->stacks = 1;
        join_track(&search->tracks.items[index], &own);
        search->track_of_site[*site] = index + 1;
    }
    grouping_free(&stacks);
}

static struct track *track_of(const struct search *search, uint32_t site)
{
    uint32_t number = search->track_of_site[site];
    return number ? &search->tracks.items[number - 1] : NULL;
}

// A site that was empty at the end has no track, but may share a stack with one that has: memory
// that passes from one thread or tag to another must not look new.
static void add_emptied_sites(struct search *search)
{
    const struct profile_site *sites = search->selection->profile->sites.items;
    struct table index = {0};

    array_for_each (site, &search->part->sites)
        if (track_of(search, *site))
            table_add(&index, hash_pair(sites[*site].node, 0), *site);

    array_for_each (site, &search->part->sites) {
        search->states[*site] = NULL;
        table_for_each_match (match, &index, hash_pair(sites[*site].node, 0)) {
            if (sites[match.index].node == sites[*site].node) {
                search->track_of_site[*site] = search->track_of_site[match.index];
                break;
            }
        }
    }
    table_free(&index);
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
        search->states[change->site] = change;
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

static bool accuse(const struct search *search, const struct track *track)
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
        .is_freed_later = track->live_then < track->series.levels[GROWTH_PERIODS].bytes / 2,
    };
    suspect->rate = suspect->growth.bytes * (double)SECOND /
                    (double)(search->times[GROWTH_PERIODS - 1] - search->times[0]);
    for (int i = 0; i < TREND_POINTS; i++)
        suspect->points[i] = track->series.levels[i].bytes;
    return true;
}

// A leak under a recursive caller is spread over stacks of a few blocks each.
static void judge_tracks(const struct search *search)
{
    struct grouping lines = {&search->trends->tree, 0};
    track_list pooled = {0};

    array_for_each (track, &search->tracks) {
        if (accuse(search, track))
            continue;
        uint32_t index = grouping_index(&lines, track->node);
        struct track *pool = index < pooled.count ? &pooled.items[index] : array_push(&pooled);
        join_track(pool, track);
        growth_series_add(&pool->series, &track->series);
        pool->stacks++;
    }

    array_for_each (pool, &pooled)
        accuse(search, pool);
    array_free(&pooled);
    grouping_free(&lines);
}

static void search_part(struct search *search)
{
    choose_tracks(search);
    add_emptied_sites(search);
    measure_levels(search);
    judge_tracks(search);

    array_for_each (site, &search->part->sites)
        search->track_of_site[*site] = 0;
    search->tracks.count = 0;
}

static int compare_suspects(const void *left, const void *right)
{
    const struct leak_suspect *first = left;
    const struct leak_suspect *second = right;

    if (first->rate != second->rate)
        return first->rate > second->rate ? -1 : 1;
    return (first->site > second->site) - (first->site < second->site);
}

void suspects_find(struct trends *trends, const struct selected_heap *heap)
{
    const struct profile *profile = trends->tree.selection->profile;
    struct search search = {trends, trends->tree.selection};

    trends->growth_basis = profile->snapshots.count ? TREND_TOO_SHORT : TREND_NO_DATA;
    if (profile->snapshots.count == 0)
        return;

    search.states = memory_zeroed(profile->sites.count + 1, sizeof(struct snapshot_change *));
    search.track_of_site = memory_zeroed(profile->sites.count + 1, sizeof(uint32_t));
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
    free(search.track_of_site);
    free((void *)search.states);
}

#include "daemon/analysis/verdicts/tracks.h"

#include <math.h>

#include "daemon/analysis/select/numbering.h"
#include "daemon/analysis/totals/ranking.h"
#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/profile/history.h"

enum { FEWEST_SNAPSHOTS = 6, FEWEST_CHANGES = 3, LAST_POINT = GROWTH_POINTS - 1 };

static const uint64_t SHORTEST_RUN = 2 * SECOND;

// The shares of a run that are put down to starting up and to shutting down.
static const double START_UP = 0.2;
static const double SHUT_DOWN = 0.05;

// A block is old after this share of a run, rounded up to a bucket of lifetimes.
static const double OLD_AGE = 1.0 / 30;

struct site_state {
    const struct snapshot_change *last; // as far as the history has been read
    uint32_t changes, stack;
    uint32_t track; // plus one; 0 for a site that is not followed
    bool is_selected;
};

struct stack {
    uint32_t node, changes, track;
    bool is_hidden;
};

typedef ARRAY(struct stack) stack_list;

struct search {
    struct tracks *tracks;
    const struct selection *selection;
    const struct heap_part *part;
    size_t first;                 // the process's first snapshot
    size_t counts[GROWTH_POINTS]; // how many snapshots there are by each point
    int first_old_bucket;         // of lifetimes
    ARRAY(uint32_t) sites;        // those of the heap that ever had something live
    track_list *followed;
    struct tally *live; // of each of those, as far as the history has been read
};

static struct change_range changes_in(const struct search *search, size_t snapshot)
{
    size_t heap = (size_t)(search->part->heap - search->selection->profile->heaps.items);
    return heap_history_at(&search->tracks->histories[heap], snapshot);
}

static size_t snapshots_by(const struct profile *profile, uint64_t time)
{
    size_t count = 0;

    while (count < profile->snapshots.count && profile->snapshots.items[count].time <= time)
        count++;
    return count;
}

static bool plan_periods(struct search *search)
{
    const struct profile *profile = search->selection->profile;
    const struct profile_process *process = search->part->process;
    struct growth_times *times = &search->tracks->times;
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
    double judged = span * (1 - START_UP - (has_ended ? SHUT_DOWN : 0));
    for (int i = 0; i < GROWTH_POINTS; i++) {
        uint64_t time = start + (uint64_t)ceil(span * START_UP + judged * i / LAST_POINT);
        search->counts[i] = snapshots_by(profile, time);
        if (search->counts[i] == 0)
            search->counts[i] = 1;
        times->of_points[i] = profile->snapshots.items[search->counts[i] - 1].time;
    }

    search->first = start ? snapshots_by(profile, start - 1) : 0;
    search->first_old_bucket =
        (int)fmin(ceil(log10(span * OLD_AGE * 1000 / MILLISECOND)), LIFETIME_BUCKETS - 1);
    return search->counts[LAST_POINT] >= search->counts[0] + FEWEST_SNAPSHOTS &&
           growth_time_of_level(times, GROWTH_PERIODS - 1) > times->of_points[0];
}

// Finds the last state of each site that ever had something live, and counts its changes. If only
// the sites that end with live blocks were followed, or only those that pass the filters, a heap
// that replaces its blocks would seem to grow.
static void find_sites(struct search *search)
{
    for (size_t i = search->first; i < search->counts[LAST_POINT]; i++) {
        struct change_range range = changes_in(search, i);
        array_for_each (each, &range) {
            const struct snapshot_change *change = *each;
            struct site_state *state = &search->tracks->sites[change->site];
            if (!state->last) {
                if (!(change->live.bytes > 0))
                    continue;
                *array_push(&search->sites) = change->site;
            }
            state->last = change;
            state->changes++;
        }
    }
    array_for_each (site, &search->part->sites)
        search->tracks->sites[*site].is_selected = true;
}

// The caller frees the array.
static stack_list find_stacks(const struct search *search)
{
    struct call_tree *tree = search->tracks->tree;
    struct numbering numbers = {0};
    stack_list stacks = {0};

    array_for_each (index, &search->sites) {
        const struct profile_site *site = &search->selection->profile->sites.items[*index];
        struct site_state *state = &search->tracks->sites[*index];
        struct placement placed = call_tree_identify(tree, site->node);
        bool is_hidden = site->is_inherited || !state->is_selected;

        state->stack = numbering_of(&numbers, placed.identity << 1 | is_hidden);
        struct stack *stack = numbered_item(&stacks, state->stack);
        stack->node = placed.node;
        stack->is_hidden = is_hidden;
        stack->changes += state->changes;
    }
    numbering_free(&numbers);
    return stacks;
}

static void note_frame(struct track *track, uint32_t frame)
{
    track->has_many_lines |= track->stacks && track->frame != frame;
    track->frame = frame;
}

// A stack that seldom changed cannot be a suspect alone, and most are such, so those that end in
// one line share a track.
static void choose_tracks(const struct search *search, stack_list *stacks)
{
    struct grouping lines = {search->tracks->tree, 0};
    struct numbering numbers = {0};

    array_for_each (stack, stacks) {
        bool is_pooled = stack->changes < FEWEST_CHANGES;
        uint32_t key =
            is_pooled ? grouping_index(&lines, call_tree_allocating_line(lines.tree, stack->node))
                      : (uint32_t)(stack - stacks->items);

        stack->track = numbering_of_pair(&numbers, key, 2 * is_pooled + stack->is_hidden);
        struct track *track = numbered_item(&search->tracks->all, stack->track);
        track->is_pooled = is_pooled;
        track->is_hidden = stack->is_hidden;
        note_frame(track, lines.tree->nodes.items[stack->node].frame);
        track->stacks++;
    }
    numbering_free(&numbers);
    grouping_free(&lines);
}

static void take_name_if_larger(struct track *track, float bytes, uint32_t node, uint32_t site)
{
    if (bytes >= track->largest) {
        track->largest = bytes;
        track->node = node;
        track->site = site;
    }
}

void track_join(struct track *track, const struct track *part)
{
    take_name_if_larger(track, part->largest, part->node, part->site);
    note_frame(track, part->frame);
    track->has_many_lines |= part->has_many_lines;
    track->stacks += part->stacks;
    track->final_live += part->final_live;
    track->old_frees += part->old_frees;
    growth_series_add(&track->series, &part->series);
}

static void assign_sites(const struct search *search)
{
    stack_list stacks = find_stacks(search);

    choose_tracks(search, &stacks);
    array_for_each (site, &search->sites) {
        const float *lifetimes = search->selection->profile->sites.items[*site].totals->lifetimes;
        struct site_state *state = &search->tracks->sites[*site];
        if (state->stack >= stacks.count)
            continue;

        const struct stack *stack = &stacks.items[state->stack];
        struct track *track = &search->tracks->all.items[stack->track];
        take_name_if_larger(track, (float)state->last->live.bytes, stack->node, *site);
        if (!track->is_hidden)
            track->final_live +=
                (float)selection_tally(search->selection, *site, METRIC_LIVE)->bytes;
        for (int i = search->first_old_bucket; i < LIFETIME_BUCKETS; i++)
            track->old_frees += lifetimes[i];
        *state = (struct site_state){.track = stack->track + 1};
    }
    array_free(&stacks);
}

static void add_births(struct growth_level *born, const struct tally *before,
                       const struct tally *after)
{
    born->bytes += (float)fmax(0, after->bytes - before->bytes);
    born->blocks += (float)fmax(0, after->blocks - before->blocks);
    born->variance += (float)fmax(0, after->bytes_variance - before->bytes_variance);
}

static void replay(const struct search *search, size_t index)
{
    static const struct snapshot_change nothing;
    struct change_range range = changes_in(search, index);

    array_for_each (each, &range) {
        const struct snapshot_change *change = *each;
        struct site_state *state = &search->tracks->sites[change->site];
        if (!state->track)
            continue;

        const struct snapshot_change *before = state->last ? state->last : &nothing;
        if (index >= search->counts[0])
            add_births(&search->followed->items[state->track - 1].series.born, &before->allocated,
                       &change->allocated);
        tally_add(&search->live[state->track - 1], &change->live);
        tally_remove(&search->live[state->track - 1], &before->live);
        state->last = change;
    }
}

static void lower_level(struct growth_level *level, const struct tally *live)
{
    if (live->bytes < level->bytes)
        *level = growth_level_of(live);
}

static void lower_levels(const struct search *search, size_t index, int level)
{
    struct change_range range = changes_in(search, index);

    array_for_each (change, &range) {
        uint32_t number = search->tracks->sites[(*change)->site].track;
        if (number)
            lower_level(&search->followed->items[number - 1].series.levels[level],
                        &search->live[number - 1]);
    }
}

static void set_point(struct growth_series *series, int point, const struct tally *live)
{
    series->points[point] = (float)live->bytes;
    if (point % GROWTH_POINTS_PER_PERIOD == 0)
        series->levels[point / GROWTH_POINTS_PER_PERIOD] = growth_level_of(live);
}

// The kernel's counters lag, and so does the measure of the profiler's own share.
static void read_memory(const struct search *search, size_t index, struct tally *memory)
{
    array_for_each (rss, &search->selection->profile->snapshots.items[index].rss) {
        if (rss->process != search->part->heap->process)
            continue;
        memory->bytes = rss->anonymous_bytes ? (double)rss->anonymous_bytes
                                             : (double)rss->bytes - (double)rss->own_bytes;
        memory->bytes_variance = pow((32 << 10) + memory->bytes / 1024, 2);
    }
}

static void measure(struct search *search, track_list *followed)
{
    struct tracks *tracks = search->tracks;
    struct tally memory = {0};
    size_t next = search->first;

    search->followed = followed;
    search->live = memory_zeroed(followed->count + 1, sizeof *search->live);
    for (int point = 0; point < GROWTH_POINTS; point++) {
        for (; next < search->counts[point]; next++) {
            replay(search, next);
            read_memory(search, next, &memory);
            if (point == 0)
                continue;
            int level = (point - 1) / GROWTH_POINTS_PER_PERIOD;
            lower_levels(search, next, level);
            lower_level(&tracks->memory.levels[level], &memory);
        }
        for (size_t i = 0; i < followed->count; i++)
            set_point(&followed->items[i].series, point, &search->live[i]);
        set_point(&tracks->memory, point, &memory);
    }
    tracks->memory.born.variance = (float)memory.bytes_variance;
    free(search->live);
}

// Snapshots do not keep the capacity, so only its first and last values are known.
static double capacity_rise(const struct search *search)
{
    const struct profile_heap *heap = search->part->heap;
    const struct growth_times *times = &search->tracks->times;
    double judged = (double)(growth_time_of_level(times, GROWTH_PERIODS - 1) - times->of_points[0]);
    uint64_t start = search->part->process->start_time;

    if (search->selection->past || !heap->first_capacity || times->of_points[LAST_POINT] <= start)
        return 0;
    return ((double)heap->capacity - (double)heap->first_capacity) * judged /
           (double)(times->of_points[LAST_POINT] - start);
}

static void end_search(struct tracks *tracks)
{
    if (!tracks->search)
        return;
    array_for_each (site, &tracks->search->sites)
        tracks->sites[*site] = (struct site_state){0};
    array_free(&tracks->search->sites);
    free(tracks->search);
}

bool tracks_follow(struct tracks *tracks, const struct heap_part *part)
{
    end_search(tracks);
    struct search *search = tracks->search = memory_zeroed(1, sizeof *search);

    *search = (struct search){tracks, tracks->tree->selection, part};
    tracks->all.count = 0;
    if (!plan_periods(search))
        return false;
    if (!tracks->sites) {
        const struct profile *profile = search->selection->profile;
        tracks->sites = memory_zeroed(profile->sites.count + 1, sizeof *tracks->sites);
        tracks->histories = heap_histories_make(profile);
    }

    find_sites(search);
    assign_sites(search);
    measure(search, &tracks->all);
    tracks->capacity_rise = capacity_rise(search);
    return true;
}

void tracks_follow_sums(struct tracks *tracks, const uint32_t *sum_of, track_list *sums)
{
    array_for_each (site, &tracks->search->sites) {
        struct site_state *state = &tracks->sites[*site];
        uint32_t sum = state->track ? sum_of[state->track - 1] : PROFILE_NONE;
        *state = (struct site_state){.track = sum == PROFILE_NONE ? 0 : sum + 1};
    }
    array_for_each (sum, sums)
        sum->series = (struct growth_series){0};
    measure(tracks->search, sums);
}

void tracks_free(struct tracks *tracks)
{
    end_search(tracks);
    array_free(&tracks->all);
    free(tracks->sites);
    heap_histories_free(tracks->histories, tracks->tree->selection->profile);
}

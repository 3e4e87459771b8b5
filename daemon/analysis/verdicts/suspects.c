#include "daemon/analysis/verdicts/suspects.h"

#include <string.h>

#include "daemon/analysis/select/numbering.h"
#include "daemon/analysis/totals/ranking.h"
#include "daemon/analysis/verdicts/holding.h"
#include "daemon/analysis/verdicts/turnover.h"
#include "daemon/base/memory.h"
#include "daemon/base/units.h"

// A track that rose by so many times its noise is weighed on its own, even if it has stopped.
static const double LEAST_DEVIATIONS = 3;

// One process's tracks, sorted into those that rose and the rest.
struct sorting {
    riser_list risers;
    track_list lines; // the sums of the tracks that end in one line, and are not risers alone
    struct track rest;
};

// A leak under a recursive caller is spread over stacks of a few blocks each.
static void sort_tracks(struct sorting *sorting, struct tracks *tracks)
{
    struct grouping lines = {tracks->tree, 0};
    struct numbering numbers = {0};
    uint32_t *line_of = memory_zeroed(tracks->all.count + 1, sizeof *line_of);

    array_for_each (track, &tracks->all) {
        line_of[track - tracks->all.items] = PROFILE_NONE;
        if (!track->is_pooled && growth_is_sustained(&track->series, &tracks->times)) {
            *array_push(&sorting->risers) = (struct riser){track, true};
            continue;
        }
        uint32_t number = numbering_of_pair(
            &numbers, grouping_index(&lines, call_tree_allocating_line(tracks->tree, track->node)),
            track->is_hidden);
        struct track *line = numbered_item(&sorting->lines, number);
        line->is_hidden = track->is_hidden;
        track_join(line, track);
        line_of[track - tracks->all.items] = number;
    }
    if (sorting->lines.count + sorting->risers.count < tracks->all.count)
        tracks_follow_sums(tracks, line_of, &sorting->lines);
    free(line_of);

    array_for_each (line, &sorting->lines) {
        bool is_sustained = growth_is_sustained(&line->series, &tracks->times);
        if (is_sustained ||
            growth_rise(&line->series).bytes > LEAST_DEVIATIONS * growth_noise(&line->series))
            *array_push(&sorting->risers) = (struct riser){line, is_sustained};
        else
            track_join(&sorting->rest, line);
    }
    numbering_free(&numbers);
    grouping_free(&lines);
}

// A forked child joins at its start, and yet has the blocks that its parent had before the session.
static bool has_unseen_blocks(const struct profile *profile, const struct profile_process *process)
{
    uint32_t parent = process->parent_pid;

    for (size_t i = (size_t)(process - profile->processes.items);
         i-- > 0 && !process->joined_late;) {
        const struct profile_process *older = &profile->processes.items[i];
        if (older->pid == process->pid && older->ending == PROCESS_REPLACED)
            return false;
        if (older->pid == parent) {
            process = older;
            parent = older->parent_pid;
        }
    }
    return process->joined_late;
}

static void add_suspect(struct trends *trends, const struct track *track,
                        const struct growth_times *times, const struct profile_process *process,
                        struct reach reach)
{
    const struct growth_series *series = &track->series;
    int onset = growth_onset(series);

    // The last level is no trough, so a rate leaves it out unless the rise is short.
    int last = onset ? GROWTH_PERIODS : GROWTH_PERIODS - 1;
    uint64_t from = growth_time_of_level(times, onset);
    double time = fmax(1, (double)(growth_time_of_level(times, last) - from));

    struct leak_suspect *suspect = array_push(&trends->suspects);
    *suspect = (struct leak_suspect){
        .node = track_line(&trends->tree, track),
        .site = track->site,
        .stacks = track->stacks,
        .has_many_callers = track->stacks > 1,
        .process = process,
        .processes = 1,
        .growth = growth_between(series, onset, last),
        .onset = onset,
        .from = from,
        .to = growth_time_of_level(times, GROWTH_PERIODS),
        .is_freed_later = track->final_live < series->levels[GROWTH_PERIODS].bytes / 2,
        .reach = reach,
    };
    suspect->rate = suspect->growth.bytes * (double)SECOND / time;
    for (int i = 0; i < GROWTH_LEVELS; i++)
        suspect->points[i] = series->levels[i].bytes;
}

static void add_cleared(cleared_list *cleared, const struct track *track)
{
    *array_push(cleared) = (struct cleared_stack){
        track->node, growth_between(&track->series, 0, GROWTH_PERIODS).bytes};
}

static void note_memory(struct late_memory *kept, const struct tracks *tracks,
                        const struct profile_process *process)
{
    struct late_memory memory = {process, tracks->memory.levels[0].bytes,
                                 tracks->memory.levels[GROWTH_PERIODS].bytes,
                                 turnover_memory_is_flat(tracks)};
    bool grew_more = memory.after - memory.before > kept->after - kept->before;

    if (!kept->process || (memory.is_flat == kept->is_flat ? grew_more : kept->is_flat))
        *kept = memory;
}

static void judge_part(struct trends *trends, struct tracks *tracks, const struct heap_part *part)
{
    const struct profile *profile = trends->tree.selection->profile;
    struct sorting sorting = {0};
    struct holdings holdings;

    // Any other heap may leak into a reserve, or into memory that is not the process's.
    const char *name = profile_text(profile, part->heap->name);
    bool shows_in_memory = strcmp(name, "libc.malloc") == 0 || heap_is_total(name);

    sort_tracks(&sorting, tracks);
    if (has_unseen_blocks(profile, part->process)) {
        if (growth_rise(&sorting.rest.series).bytes > 0)
            *array_push(&sorting.risers) = (struct riser){&sorting.rest};
        turnover_judge_late(&sorting.risers, tracks);
        note_memory(&trends->late, tracks, part->process);
    } else {
        turnover_judge_whole(&sorting.risers, &sorting.rest.series);
    }

    holdings_init(&holdings, &trends->tree, part);
    array_for_each (riser, &sorting.risers) {
        if (!riser->is_sustained || riser->track->is_hidden)
            continue;
        struct reach reach = holdings_reach(&holdings, riser->track);
        bool is_growth = riser->cause == RISE_GROWTH || reach_is_lost(&reach);
        bool is_inferred = !is_growth && riser->cause == RISE_WITHOUT_MEMORY && shows_in_memory;
        if (is_growth)
            add_suspect(trends, riser->track, &tracks->times, part->process, reach);
        else if (riser->cause == RISE_TURNOVER || is_inferred)
            add_cleared(&trends->turnover, riser->track);
        else
            add_cleared(&trends->undecided, riser->track);
        trends->may_hide_leak |= is_inferred;
    }
    holdings_free(&holdings);
    array_free(&sorting.risers);
    array_free(&sorting.lines);
}

static int compare_suspects(const void *left, const void *right)
{
    const struct leak_suspect *first = left;
    const struct leak_suspect *second = right;

    if (reach_is_lost(&first->reach) != reach_is_lost(&second->reach))
        return reach_is_lost(&first->reach) ? -1 : 1;
    return order_by_amount(first->rate, second->rate, first->site, second->site);
}

static void add_reach(struct reach *sum, const struct reach *reach)
{
    bool has_same_root = sum->root && reach->root &&
                         sum->root->root_kind == reach->root->root_kind &&
                         sum->root->root_name == reach->root->root_name;

    sum->bytes += reach->bytes;
    sum->lost += reach->lost;
    if (has_same_root) {
        sum->held += reach->held;
    } else if (reach->held > sum->held) {
        sum->held = reach->held;
        sum->root = reach->root;
    }
}

static void join_suspect(struct leak_suspect *sum, const struct leak_suspect *suspect)
{
    sum->stacks += suspect->stacks;
    sum->rate += suspect->rate;
    tally_add(&sum->growth, &suspect->growth);
    for (int i = 0; i < GROWTH_LEVELS; i++)
        sum->points[i] += suspect->points[i];
    sum->is_freed_later &= suspect->is_freed_later;
    add_reach(&sum->reach, &suspect->reach);
}

static void sort_suspects(struct trends *trends)
{
    if (trends->suspects.count)
        qsort(trends->suspects.items, trends->suspects.count, sizeof *trends->suspects.items,
              compare_suspects);
}

// Suspects that would read the same are one, with the times of the fastest.
static void join_suspects(struct trends *trends)
{
    struct grouping paths = {&trends->tree, CHURN_CALLERS};
    struct grouping lines = {&trends->tree, 0};
    struct numbering numbers = {0};
    struct numbering processes = {0};
    size_t kept = 0;

    sort_suspects(trends);
    array_for_each (suspect, &trends->suspects) {
        uint32_t group = grouping_index(suspect->has_many_callers ? &lines : &paths, suspect->node);
        uint32_t number = numbering_of_pair(&numbers, group, suspect->has_many_callers);
        size_t known = processes.keys.count;
        bool is_new_process = numbering_of_pair(&processes, number, suspect->process->pid) == known;

        if (number == kept) {
            trends->suspects.items[kept++] = *suspect;
        } else {
            join_suspect(&trends->suspects.items[number], suspect);
            trends->suspects.items[number].processes += is_new_process;
        }
    }
    trends->suspects.count = kept;
    sort_suspects(trends);
    numbering_free(&processes);
    numbering_free(&numbers);
    grouping_free(&lines);
    grouping_free(&paths);
}

static int compare_cleared(const void *left, const void *right)
{
    const struct cleared_stack *first = left;
    const struct cleared_stack *second = right;

    return order_by_amount(first->gain, second->gain, first->node, second->node);
}

static void sort_cleared(cleared_list *cleared)
{
    if (cleared->count)
        qsort(cleared->items, cleared->count, sizeof *cleared->items, compare_cleared);
}

void suspects_find(struct trends *trends, const struct selected_heap *heap)
{
    const struct profile *profile = trends->tree.selection->profile;
    struct tracks tracks = {&trends->tree};

    trends->growth_basis = profile->snapshots.count ? TREND_TOO_SHORT : TREND_NO_DATA;
    if (profile->snapshots.count == 0)
        return;

    array_for_each (part, &heap->parts) {
        if (tracks_follow(&tracks, part)) {
            trends->growth_basis = TREND_KNOWN;
            judge_part(trends, &tracks, part);
        }
    }

    join_suspects(trends);
    sort_cleared(&trends->turnover);
    sort_cleared(&trends->undecided);
    tracks_free(&tracks);
}

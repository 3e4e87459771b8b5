#include "daemon/check/resident.h"

#include <math.h>

#include "daemon/analysis/select/replay.h"
#include "daemon/base/memory.h"

// A heap's peak was caught if a snapshot, which reads the RSS, saw this share of it.
static const double NEAR_THE_PEAK = 0.8;

// The RSS is read more often than accounts are taken, and an account may have come between two
// readings. So the highest of both counts.
static double highest_seen(const struct profile *profile, const struct profile_process *process)
{
    uint32_t index = (uint32_t)(process - profile->processes.items);
    double own = (double)process->peak_own_rss;
    double highest = 0;

    array_for_each (account, &profile->accounts) {
        if (account->process != index)
            continue;
        double profiler = (double)account->figures.parts[PART_PROFILER];
        double rest = (double)account_total(&account->figures) - profiler;
        if (rest >= highest) {
            highest = rest;
            own = fmax((double)process->peak_own_rss, profiler);
        }
    }
    return fmax(highest, (double)process->peak_rss - own);
}

// For each process, the highest peak of a heap that came and went between snapshots. Its blocks
// may have been resident. The caller frees the array.
static double *find_missed_peaks(const struct selection *selection)
{
    double *peaks = memory_zeroed(selection->profile->processes.count + 1, sizeof *peaks);
    struct replay replay;

    replay_init_with_shared(&replay, selection);
    array_for_each (heap, &selection->heaps) {
        array_for_each (part, &heap->parts) {
            const replay_steps *steps = replay_of_part(&replay, part);
            double peak = rint(part->totals[METRIC_PEAK].bytes);
            bool is_caught = false;
            array_for_each (step, steps)
                is_caught |=
                    replay_ends_snapshot(steps, step) && step->live_bytes >= NEAR_THE_PEAK * peak;
            if (!is_caught)
                peaks[part->heap->process] = fmax(peaks[part->heap->process], peak);
        }
    }
    replay_free(&replay);
    return peaks;
}

static const char *find_problem(const struct selection *selection, double seen)
{
    if (selection->query->moment == MOMENT_SNAPSHOT)
        return "a snapshot has no peak; leave out the @";
    if (selection->profile->lacks & LACKS_VARIANCE)
        return "the file has no such figure; check a recording";
    if (seen <= 0)
        return "it ended before its RSS was read; leave it out with --exclude-process";
    return NULL;
}

void resident_measure_processes(struct measurements *measurements)
{
    const struct selection *selection = &measurements->selection;
    const struct profile *profile = selection->profile;
    double *missed = find_missed_peaks(selection);

    array_for_each (process, &selection->processes) {
        double seen = highest_seen(profile, *process);
        double most = fmax(seen, missed[*process - profile->processes.items]);
        struct measure measure = {{seen, seen, most}, find_problem(selection, seen)};

        if (!measure.problem && profile->accounts.count == 0) {
            measure.is_lower_bound = true;
            measure.problem = "this recording has no account of resident memory, and its RSS was "
                              "seldom read; record it again";
        }
        *array_push(&measurements->processes) = (struct measured_process){*process, measure};
    }
    free(missed);
}

bool resident_select_highest(struct selection *selection, struct query *query,
                             const struct profile *profile, const struct profile_process *process)
{
    struct error error;

    *query = (struct query){.derivation = DERIVED_RESIDENT, .highest_of = process};
    return selection_make(selection, profile, query, &error) == 0;
}

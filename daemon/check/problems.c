#include "daemon/check/problems.h"

#include "daemon/base/memory.h"

static const char *problem_with_leaks(const struct selection *selection,
                                      const struct measured_part *row)
{
    enum process_ending ending = row->part->process->ending;

    if (selection->query->moment == MOMENT_SNAPSHOT)
        return "what is live at a snapshot has not leaked; leave out the @";
    if (ending == PROCESS_RUNNING && (selection->profile->lacks & LACKS_VARIANCE))
        return "a pprof file does not say that its process had ended; check a recording";
    if (ending == PROCESS_RUNNING)
        return "it was still running, so what is live has not leaked; record it to its end, as "
               "with --wait-all";
    if (ending == PROCESS_KILLED && row->of[METRIC_LIVE].estimate.bytes > 0)
        return "a signal killed it before it could free its blocks; let it exit, or pick other "
               "processes with --pid";
    return NULL;
}

static const char *problem_with_figure(const struct selection *selection,
                                       const struct measured_part *row, enum metric metric,
                                       bool has_loss)
{
    const struct profile_heap *heap = row->part->heap;

    if (!selection_has(selection, metric))
        return selection->query->moment == MOMENT_SNAPSHOT
                   ? "a snapshot has no peak; leave out the @"
                   : "the file has no such figure; check a recording";
    if (has_loss || heap->lost_samples || heap->lost_frees)
        return "records were lost; record it again";
    if (heap->interval == 0)
        return "the file does not say how it was sampled; check a recording";
    return metric == METRIC_LIVE ? problem_with_leaks(selection, row) : NULL;
}

// Returns a flag for each process, which the caller frees.
static bool *find_losses(struct measurements *measurements)
{
    const struct selection *selection = &measurements->selection;
    const struct profile *profile = selection->profile;
    bool *has_loss = memory_zeroed(profile->processes.count + 1, sizeof *has_loss);
    bool is_incomplete = false;

    array_for_each (note, &profile->notes) {
        if (note->process == PROFILE_NONE)
            is_incomplete |= note->is_loss;
        else
            has_loss[note->process] |= note->is_loss;
    }
    for (size_t i = 0; i < profile->processes.count; i++)
        has_loss[i] |= is_incomplete;

    array_for_each (process, &selection->processes)
        is_incomplete |= has_loss[*process - profile->processes.items];
    array_for_each (heap, &selection->heaps)
        is_incomplete |= heap->has_losses;
    if (is_incomplete)
        notices_add(&measurements->problems, true,
                    memory_copy_text("the profile is incomplete; record it again"));
    return has_loss;
}

// A misspelt filter must not turn a gate off.
static void check_filters(struct measurements *measurements)
{
    const struct selection *selection = &measurements->selection;
    bool has_sites = false;

    array_for_each (glob, &selection->query->heaps) {
        bool is_found = false;
        array_for_each (heap, &selection->heaps)
            is_found |= filter_globs_allow(&(glob_list){glob, 1}, heap->name);
        if (!is_found)
            notices_add(&measurements->problems, true,
                        memory_format("no heap matches '%s'; correct that --heap", *glob));
    }
    array_for_each (pid, &selection->query->pids) {
        bool is_found = false;
        array_for_each (row, &measurements->parts)
            is_found |= row->part->process->pid == *pid;
        if (!is_found)
            notices_add(&measurements->problems, true,
                        memory_format("pid %u has no heap here; correct that --pid", *pid));
    }

    array_for_each (row, &measurements->parts)
        has_sites |= row->part->sites.count > 0;
    if (measurements->parts.count == 0)
        notices_add(&measurements->problems, true,
                    memory_copy_text("the profile has no heap to check"));
    else if (!has_sites && query_filters_sites(selection->query))
        notices_add(&measurements->problems, true,
                    memory_copy_text("no allocation passes the filters; correct them"));
}

void problems_find(struct measurements *measurements)
{
    bool *has_loss = find_losses(measurements);

    array_for_each (row, &measurements->parts) {
        for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
            row->of[metric].problem = problem_with_figure(&measurements->selection, row, metric,
                                                          has_loss[row->part->heap->process]);
        row->of[METRIC_LIVE].is_skipped = row->part->process->ending == PROCESS_REPLACED;
    }
    free(has_loss);
    check_filters(measurements);
}

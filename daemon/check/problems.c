#include "daemon/check/problems.h"

#include "daemon/analysis/verdicts/unseen.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"

enum { MOST_NAMED = 8 };

static const char *problem_with_leaks(const struct selection *selection,
                                      const struct measured_part *row)
{
    enum process_ending ending = row->part->process->ending;

    if (selection->query->moment == MOMENT_SNAPSHOT)
        return "what is live at a snapshot has not leaked; leave out the @";
    if (ending == PROCESS_RUNNING && (selection->profile->lacks & LACKS_VARIANCE))
        return "the file does not say that its process had ended; check a recording";
    if (ending == PROCESS_RUNNING)
        return "it was still running, so what is live has not leaked; record it to its end, as "
               "with --wait-all";
    if (ending == PROCESS_KILLED && row->of[FIGURE_LIVE_AT_EXIT].estimate.bytes > 0)
        return "a signal killed it before it could free its blocks; let it exit, or pick other "
               "processes with --pid";
    return NULL;
}

static const char *problem_with_figure(const struct selection *selection,
                                       const struct measured_part *row, enum figure figure)
{
    const struct profile_heap *heap = row->part->heap;
    enum metric metric = figure == FIGURE_LEAKED ? METRIC_LIVE : (enum metric)figure;

    if (heap->lacks_frees && metric != METRIC_ALLOCATED)
        return "its frees are not known; give --allocator a function that frees, or pick other "
               "heaps with --heap";
    if (!selection_has(selection, metric))
        return selection->query->moment == MOMENT_SNAPSHOT
                   ? "a snapshot has no peak; leave out the @"
                   : "the file has no such figure; check a recording";
    if (heap->lost_frees && metric != METRIC_ALLOCATED)
        return "records were lost; record it again";
    if (heap->interval == 0)
        return "the file does not say how it was sampled; check a recording";
    if (figure == FIGURE_LEAKED && row->scan &&
        !(row->scan->doubt && row->part->process->ending == PROCESS_RUNNING &&
          selection->profile->is_launch))
        return NULL;
    return metric == METRIC_LIVE ? problem_with_leaks(selection, row) : NULL;
}

static void add_problem(struct measurements *measurements, char *text)
{
    notices_add(&measurements->problems, true, text);
}

// Whether it is a loss of something that the query asks about.
static bool is_relevant(const struct selection *selection, const struct profile_note *note)
{
    const struct profile *profile = selection->profile;
    const struct query *query = selection->query;

    if (!note->is_loss ||
        (note->program && filter_excludes_name(query, profile_text(profile, note->program))) ||
        (note->heap && !filter_globs_allow(&query->heaps, profile_text(profile, note->heap))))
        return false;
    return note->process == PROFILE_NONE ||
           filter_wants_process(query, profile, &profile->processes.items[note->process]);
}

// The processes that are in the profile keep their own verdicts.
static void check_programs(struct measurements *measurements)
{
    const struct profile *profile = measurements->selection.profile;
    bool *is_listed = memory_zeroed(profile->strings.count, sizeof *is_listed);
    char *names = memory_copy_text("");
    size_t count = 0;

    array_for_each (note, &profile->notes) {
        if (!note->program || is_listed[note->program] ||
            !is_relevant(&measurements->selection, note))
            continue;
        is_listed[note->program] = true;
        if (++count <= MOST_NAMED)
            phrase_add(&names, ", ", "%s", profile_text(profile, note->program));
    }
    if (count > MOST_NAMED)
        phrase_add(&names, " ", "and %zu more", count - MOST_NAMED);
    if (count)
        add_problem(
            measurements,
            memory_format(
                "the profile lacks %s; to judge the rest alone, name %s with --exclude-process",
                names, count == 1 ? "it" : "them"));
    free(names);
    free(is_listed);
}

// Returns a flag for each process that was seen only in part, which the caller frees.
static bool *find_gaps(struct measurements *measurements)
{
    const struct selection *selection = &measurements->selection;
    const struct profile *profile = selection->profile;
    bool *has_gap = memory_zeroed(profile->processes.count + 1, sizeof *has_gap);
    bool have_all = false;

    // The RSS has all that the heaps lack.
    unseen_list unseen =
        measurements->interest == RESIDENT_ALONE ? (unseen_list){0} : unseen_find(selection);
    array_for_each (entry, &unseen)
        has_gap[entry->process - profile->processes.items] = true;
    array_free(&unseen);
    array_for_each (note, &profile->notes)
        if (!note->program && is_relevant(selection, note))
            *(note->process == PROFILE_NONE ? &have_all : &has_gap[note->process]) = true;

    bool is_incomplete = have_all;
    for (size_t i = 0; i < profile->processes.count; i++) {
        has_gap[i] |= have_all;
        is_incomplete |= has_gap[i];
    }
    array_for_each (heap, &selection->heaps)
        is_incomplete |= heap->has_losses;
    if (is_incomplete)
        add_problem(measurements,
                    memory_copy_text("the profile is incomplete; its warnings say why"));
    else if (profile->is_launch && !profile->is_finished)
        add_problem(
            measurements,
            memory_copy_text(
                "the command is still being recorded; check the profile once it has ended"));
    return has_gap;
}

static void judge_part(const struct selection *selection, struct measured_part *row, bool has_gap)
{
    const struct profile_heap *heap = row->part->heap;

    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        struct measure *measure = &row->of[figure];
        measure->problem = problem_with_figure(selection, row, figure);
        if (measure->problem || !(has_gap || heap->lost_samples || heap->lost_frees))
            continue;
        measure->is_lower_bound = true;
        measure->problem =
            "what was seen is not over the limit, but not all was seen; the warnings say why";
    }
    row->of[FIGURE_LIVE_AT_EXIT].is_skipped = row->of[FIGURE_LEAKED].is_skipped =
        row->part->process->ending == PROCESS_REPLACED;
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
            add_problem(measurements,
                        memory_format("no heap matches '%s'; correct that --heap", *glob));
    }
    array_for_each (pid, &selection->query->pids) {
        bool is_found = false;
        array_for_each (row, &measurements->parts)
            is_found |= row->part->process->pid == *pid;
        array_for_each (row, &measurements->processes)
            is_found |= row->process->pid == *pid && measurements->interest == RESIDENT_ALONE;
        if (!is_found)
            add_problem(measurements,
                        memory_format("pid %u has no heap here; correct that --pid", *pid));
    }

    array_for_each (row, &measurements->parts)
        has_sites |= row->part->sites.count > 0;
    if (measurements->parts.count == 0 &&
        !(measurements->interest == RESIDENT_ALONE && measurements->processes.count))
        add_problem(measurements, memory_copy_text("the profile has no heap to check"));
    else if (!has_sites && query_filters_sites(selection->query))
        add_problem(measurements,
                    memory_copy_text("no allocation passes the filters; correct them"));
}

void problems_find(struct measurements *measurements)
{
    bool *has_gap = find_gaps(measurements);

    array_for_each (row, &measurements->parts)
        judge_part(&measurements->selection, row, has_gap[row->part->heap->process]);
    free(has_gap);
    check_programs(measurements);
    check_filters(measurements);
}

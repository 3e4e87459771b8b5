#include "daemon/check/measure.h"

#include <math.h>

#include "daemon/base/memory.h"
#include "daemon/check/runtime_blocks.h"

static const double ONE_SIDED_RISK = 0.025;
static const double Z_95_SQUARED = 3.8415;

bool measurements_count_site(const struct measurements *measurements, uint32_t site,
                             enum metric metric)
{
    uint32_t node = measurements->profile->sites.items[site].node;

    return metric != METRIC_LIVE ||
           !(measurements->is_suppressed[node] || measurements->is_runtime[node]);
}

// A sampled peak is the highest of as many estimates as there were samples, so its lower bound must
// hold for all of them at once. This is Bernstein's inequality, with the risk shared among them.
static double lowest_peak(const struct tally *peak, double samples, double interval)
{
    double surprise = log(fmax(samples, 1) / ONE_SIDED_RISK);
    double skew = 2 * surprise / 3 * fmin(interval, sqrt(peak->bytes_variance));
    double variance = peak->bytes_variance * 2 * surprise / Z_95_SQUARED;

    return fmax(0, tally_confidence(peak->bytes - skew, variance).low);
}

static struct estimate estimate_of(const struct profile *profile, const struct heap_part *part,
                                   enum metric metric, struct tally tally)
{
    const struct profile_heap *heap = part->heap;
    struct selected_heap alone = {.widest_interval = heap->widest_interval > heap->interval
                                                         ? heap->widest_interval
                                                         : heap->interval};
    double interval = (double)alone.widest_interval;
    double samples = (double)part->totals[METRIC_ALLOCATED].samples;

    if (interval <= 1)
        return (struct estimate){tally.bytes, tally.bytes, tally.bytes};

    // A sample's variance is at most its weight times the interval.
    if (profile->lacks & LACKS_VARIANCE) {
        tally.bytes_variance = tally.bytes * interval;
        samples = fmax(part->totals[METRIC_ALLOCATED].bytes, tally.bytes) / interval;
    }

    struct confidence confidence = selection_confidence(&alone, &tally, false);
    if (metric == METRIC_PEAK)
        confidence.low = lowest_peak(&tally, samples, interval);
    return (struct estimate){rint(tally.bytes), floor(confidence.low), ceil(confidence.high)};
}

static struct tally tally_leaks(const struct measurements *measurements, struct measured_part *row)
{
    struct tally leaked = {0};

    array_for_each (site, &row->part->sites) {
        const struct tally *live = selection_tally(&measurements->selection, *site, METRIC_LIVE);
        if (measurements_count_site(measurements, *site, METRIC_LIVE))
            tally_add(&leaked, live);
        else if (measurements->is_runtime[measurements->profile->sites.items[*site].node])
            row->runtime_bytes += live->bytes;
        else
            row->suppressed_bytes += live->bytes;
    }
    return leaked;
}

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

static void measure_part(struct measurements *measurements, const struct selected_heap *heap,
                         const struct heap_part *part, bool has_loss)
{
    const struct selection *selection = &measurements->selection;
    struct measured_part *row = array_push(&measurements->parts);

    *row = (struct measured_part){heap, part};
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        struct tally tally =
            metric == METRIC_LIVE ? tally_leaks(measurements, row) : part->totals[metric];
        row->of[metric].estimate = estimate_of(selection->profile, part, metric, tally);
        row->of[metric].problem = problem_with_figure(selection, row, metric, has_loss);
    }
    row->of[METRIC_LIVE].is_skipped = part->process->ending == PROCESS_REPLACED;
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

int measurements_make(struct measurements *measurements, const struct profile *profile,
                      const struct query *query, const struct leak_rules *rules,
                      struct error *error)
{
    *measurements = (struct measurements){.profile = profile};

    int result = selection_make(&measurements->selection, profile, query, error);
    if (result < 0)
        return result;

    measurements->is_suppressed = suppressions_match(&rules->suppressions, profile);
    measurements->is_runtime = rules->counts_runtime_blocks
                                   ? memory_zeroed(profile->nodes.count, sizeof(bool))
                                   : runtime_blocks_match(profile);

    bool *has_loss = find_losses(measurements);
    array_for_each (heap, &measurements->selection.heaps)
        array_for_each (part, &heap->parts)
            measure_part(measurements, heap, part, has_loss[part->heap->process]);
    free(has_loss);
    check_filters(measurements);
    return 0;
}

void measurements_free(struct measurements *measurements)
{
    selection_free(&measurements->selection);
    array_free(&measurements->parts);
    notices_free(&measurements->problems);
    free(measurements->is_suppressed);
    free(measurements->is_runtime);
}

void estimate_put(struct json_writer *json, const char *key, const struct estimate *estimate)
{
    json_open(json, key, '{');
    json_put_number(json, "bytes", estimate->bytes);
    json_put_number(json, "low", estimate->low);
    json_put_number(json, "high", estimate->high);
    json_close(json, '}');
}

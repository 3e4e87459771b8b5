#include "daemon/check/measure.h"

#include <math.h>

#include "daemon/base/memory.h"
#include "daemon/check/problems.h"
#include "daemon/check/resident.h"
#include "daemon/check/runtime_blocks.h"

static const double ONE_SIDED_RISK = 0.025;
static const double Z_95_SQUARED = 3.8415;

bool measurements_count_site(const struct measurements *measurements, uint32_t site,
                             enum metric metric)
{
    const struct profile_site *entry = &measurements->profile->sites.items[site];
    uint32_t node = entry->node;

    return metric != METRIC_LIVE || !(entry->is_inherited || measurements->is_suppressed[node] ||
                                      measurements->is_runtime[node]);
}

// With no correction, a sampled peak is the highest of as many estimates as there were samples, so
// its lower bound must hold for all of them at once. This is Bernstein's inequality, with the risk
// shared among them.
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
    if (metric == METRIC_PEAK && heap->peak_spread == 0)
        confidence.low = lowest_peak(&tally, samples, interval);
    return (struct estimate){rint(tally.bytes), floor(confidence.low), ceil(confidence.high)};
}

static struct tally tally_leaks(const struct measurements *measurements, struct measured_part *row)
{
    struct tally leaked = {0};

    array_for_each (site, &row->part->sites) {
        const struct tally *live = selection_held(&measurements->selection, *site);
        if (measurements->profile->sites.items[*site].is_inherited)
            continue;
        if (measurements_count_site(measurements, *site, METRIC_LIVE))
            tally_add(&leaked, live);
        else if (measurements->is_runtime[measurements->profile->sites.items[*site].node])
            row->runtime_bytes += live->bytes;
        else
            row->suppressed_bytes += live->bytes;
    }
    return leaked;
}

static void measure_part(struct measurements *measurements, const struct selected_heap *heap,
                         const struct heap_part *part)
{
    const struct selection *selection = &measurements->selection;
    struct measured_part *row = array_push(&measurements->parts);

    *row = (struct measured_part){heap, part};
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        struct tally tally =
            metric == METRIC_LIVE ? tally_leaks(measurements, row) : part->totals[metric];
        if (metric == METRIC_PEAK)
            tally = part->own_peak.least;
        row->of[metric].estimate = estimate_of(selection->profile, part, metric, tally);
    }

    // Any one of many processes could fail by luck, but all must pass.
    struct tally doubted = part->own_peak.least;
    doubted.bytes_variance *= heap->peak_doubt;
    row->of[METRIC_PEAK].estimate.low =
        estimate_of(selection->profile, part, METRIC_PEAK, doubted).low;
    if (!part->own_peak.is_known)
        row->of[METRIC_PEAK].estimate.high = ceil(part->own_peak.most);
}

int measurements_make(struct measurements *measurements, const struct profile *profile,
                      const struct query *query, const struct leak_rules *rules,
                      enum resident_interest interest, struct error *error)
{
    *measurements = (struct measurements){.profile = profile, .interest = interest};

    int result = selection_make(&measurements->selection, profile, query, error);
    if (result < 0)
        return result;

    measurements->is_suppressed = suppressions_match(&rules->suppressions, profile);
    measurements->is_runtime = rules->counts_runtime_blocks
                                   ? memory_zeroed(profile->nodes.count, sizeof(bool))
                                   : runtime_blocks_match(profile);

    array_for_each (heap, &measurements->selection.heaps)
        array_for_each (part, &heap->parts)
            measure_part(measurements, heap, part);
    if (interest != RESIDENT_IGNORED)
        resident_measure_processes(measurements);
    problems_find(measurements);
    return 0;
}

void measurements_free(struct measurements *measurements)
{
    selection_free(&measurements->selection);
    array_free(&measurements->parts);
    array_free(&measurements->processes);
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

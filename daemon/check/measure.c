#include "daemon/check/measure.h"

#include <math.h>

#include "daemon/analysis/select/scan_view.h"
#include "daemon/analysis/verdicts/runtime_blocks.h"
#include "daemon/base/memory.h"
#include "daemon/check/problems.h"
#include "daemon/check/resident.h"

static const double ONE_SIDED_RISK = 0.025;
static const double Z_95_SQUARED = 3.8415;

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

static site_tallies list_scanned(const struct measurements *measurements,
                                 const struct measured_part *row, bool is_undecided)
{
    const struct profile *profile = measurements->selection.profile;
    site_tallies sites = {0};

    array_for_each (each, &row->scan->rows) {
        const struct profile_site *site = &profile->sites.items[each->site];
        if (&profile->heaps.items[site->heap] == row->part->heap &&
            (is_undecided ? each->reachability == BLOCK_UNDECIDED : scan_row_is_lost(each)) &&
            filter_keeps(&measurements->selection.filter, site))
            *array_push(&sites) = (struct site_tally){each->site, &each->tally};
    }
    return sites;
}

static site_tallies list_candidates(const struct measurements *measurements,
                                    const struct measured_part *row, enum figure figure)
{
    const struct selection *selection = &measurements->selection;
    site_tallies sites = {0};

    if (figure == FIGURE_LEAKED && row->scan)
        return list_scanned(measurements, row, false);
    array_for_each (site, &row->part->sites) {
        if (figure == FIGURE_PEAK || figure == FIGURE_ALLOCATED)
            *array_push(&sites) =
                (struct site_tally){*site, selection_tally(selection, *site, (enum metric)figure)};
        else if (!selection->profile->sites.items[*site].is_inherited)
            *array_push(&sites) = (struct site_tally){*site, selection_held(selection, *site)};
    }
    return sites;
}

// Takes out the sites that the rules excuse, counts them in the measure, and returns the sum of the
// others.
static struct tally apply_rules(const struct measurements *measurements, site_tallies *sites,
                                struct measure *measure)
{
    struct tally sum = {0};
    size_t kept = 0;

    array_for_each (each, sites) {
        uint32_t node = measurements->profile->sites.items[each->site].node;
        if (measurements->is_runtime[node]) {
            measure->runtime_bytes += each->tally->bytes;
        } else if (measurements->is_suppressed[node]) {
            measure->suppressed_bytes += each->tally->bytes;
        } else {
            tally_add(&sum, each->tally);
            sites->items[kept++] = *each;
        }
    }
    sites->count = kept;
    return sum;
}

site_tallies measurements_list_sites(const struct measurements *measurements,
                                     const struct measured_part *row, enum figure figure)
{
    site_tallies sites = list_candidates(measurements, row, figure);

    if (figure == FIGURE_LEAKED || figure == FIGURE_LIVE_AT_EXIT)
        apply_rules(measurements, &sites, &(struct measure){0});
    return sites;
}

// Frees the sites.
static struct tally sum_counted(const struct measurements *measurements, site_tallies sites,
                                struct measure *measure)
{
    struct tally sum = apply_rules(measurements, &sites, measure);

    array_free(&sites);
    return sum;
}

// Whatever a search left undecided may have leaked, and so may all that was never freed by a
// process that went on after the search and has ended.
static void measure_leaks(const struct measurements *measurements, struct measured_part *row)
{
    const struct profile *profile = measurements->selection.profile;
    struct measure *measure = &row->of[FIGURE_LEAKED];
    struct tally lost = sum_counted(measurements, list_scanned(measurements, row, false), measure);
    struct tally most =
        sum_counted(measurements, list_scanned(measurements, row, true), &(struct measure){0});

    tally_add(&most, &lost);
    measure->estimate = estimate_of(profile, row->part, METRIC_LIVE, lost);
    measure->estimate.high = estimate_of(profile, row->part, METRIC_LIVE, most).high;
    if (scan_is_outdated(row))
        measure->estimate.high =
            fmax(measure->estimate.high, row->of[FIGURE_LIVE_AT_EXIT].estimate.high);
}

static void measure_part(struct measurements *measurements, const struct selected_heap *heap,
                         const struct heap_part *part)
{
    const struct selection *selection = &measurements->selection;
    const struct profile *profile = selection->profile;
    struct measured_part *row = array_push(&measurements->parts);
    struct measure *live = &row->of[FIGURE_LIVE_AT_EXIT];

    *row = (struct measured_part){heap, part};
    row->of[FIGURE_PEAK].estimate = estimate_of(profile, part, METRIC_PEAK, part->own_peak.least);
    row->of[FIGURE_ALLOCATED].estimate =
        estimate_of(profile, part, METRIC_ALLOCATED, part->totals[METRIC_ALLOCATED]);
    live->estimate = estimate_of(
        profile, part, METRIC_LIVE,
        sum_counted(measurements, list_candidates(measurements, row, FIGURE_LIVE_AT_EXIT), live));

    if (heap_is_mallocs(heap->name))
        row->scan = scan_at(profile, selection->query, part->heap->process);
    if (row->scan)
        measure_leaks(measurements, row);
    else
        row->of[FIGURE_LEAKED] = *live;

    // Any one of many processes could fail by luck, but all must pass.
    struct tally doubted = part->own_peak.least;
    doubted.bytes_variance *= heap->peak_doubt;
    row->of[FIGURE_PEAK].estimate.low =
        estimate_of(selection->profile, part, METRIC_PEAK, doubted).low;
    if (!part->own_peak.is_known)
        row->of[FIGURE_PEAK].estimate.high = ceil(part->own_peak.most);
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

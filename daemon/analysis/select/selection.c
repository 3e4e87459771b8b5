#include "daemon/analysis/select/selection.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "daemon/analysis/select/holders.h"
#include "daemon/analysis/select/numbering.h"
#include "daemon/analysis/select/own_peak.h"
#include "daemon/analysis/select/resident_view.h"
#include "daemon/analysis/select/scan_view.h"
#include "daemon/base/memory.h"

static const struct tally NOTHING;

const char *metric_name(enum metric metric)
{
    static const char *const names[METRIC_COUNT] = {"peak", "live", "allocated"};
    return names[metric];
}

bool selection_has(const struct selection *selection, enum metric metric)
{
    static const unsigned lacks[METRIC_COUNT] = {LACKS_PEAK, LACKS_LIVE, LACKS_ALLOCATED};

    if (metric == METRIC_PEAK && selection->query->moment == MOMENT_SNAPSHOT)
        return false;
    if (metric != METRIC_ALLOCATED && selection->lacks_frees)
        return false;
    return !(selection->profile->lacks & lacks[metric]);
}

const struct tally *selection_held(const struct selection *selection, uint32_t site)
{
    if (selection->past)
        return selection->past[site] ? &selection->past[site]->live : &NOTHING;
    return &selection->profile->sites.items[site].totals->live;
}

const struct tally *selection_tally(const struct selection *selection, uint32_t site,
                                    enum metric metric)
{
    const struct profile_site *entry = &selection->profile->sites.items[site];

    if (metric == METRIC_LIVE)
        return holding_counts(holder_of(selection, entry)->now, entry)
                   ? selection_held(selection, site)
                   : &NOTHING;
    if (selection->past)
        return metric == METRIC_ALLOCATED && selection->past[site]
                   ? &selection->past[site]->allocated
                   : &NOTHING;
    if (metric == METRIC_ALLOCATED)
        return &entry->totals->allocated;
    if (selection->profile->lacks & LACKS_PEAK)
        return &NOTHING;
    return selection->peaks ? &selection->peaks[site]
                            : profile_site_peak(selection->profile, entry);
}

double selection_unseen_bytes(const struct selected_heap *heap)
{
    return heap->widest_interval > 1 ? SELECTION_UNSEEN_SAMPLES * (double)heap->widest_interval : 0;
}

struct confidence selection_confidence(const struct selected_heap *heap, const struct tally *tally,
                                       bool in_blocks)
{
    double unseen = selection_unseen_bytes(heap);
    struct confidence confidence = tally_interval(tally, in_blocks);

    if (heap->is_measured && tally->bytes_variance <= 0)
        return confidence;

    // Blocks of a few intervals are rarely missed, and misses come in whole blocks. The variance is
    // their size squared for each miss that is expected.
    double size = tally->blocks > 0 ? tally->bytes / tally->blocks : 0;
    if (!in_blocks && size > (double)heap->widest_interval &&
        tally->bytes_variance > 0.025 * size * size)
        confidence.high += 0.75 * size;

    // The variance of a count lies mostly in small blocks, of which a sample may have none.
    if (in_blocks)
        confidence.high =
            tally->blocks + hypot(confidence.high - tally->blocks, unseen / SELECTION_SMALL_BLOCK);
    else
        confidence.high = fmax(confidence.high, tally->bytes + unseen);
    return confidence;
}

enum precision selection_precision(const struct selection *selection,
                                   const struct selected_heap *heap, const struct tally *tally)
{
    double lost = (double)heap->lost_bytes + (double)heap->lost_frees * (double)heap->interval;
    double error = selection_confidence(heap, tally, false).high - tally->bytes;

    // An interval tells of sampling alone, so it would mislead beside a larger loss.
    if (heap->has_losses && (heap->widest_interval == 1 || lost > error))
        return PRECISION_INCOMPLETE;
    if (selection->profile->lacks & LACKS_VARIANCE)
        return PRECISION_UNKNOWN;
    if (heap->is_measured)
        return tally->bytes_variance > 0 ? PRECISION_SAMPLED : PRECISION_EXACT;
    if (heap->widest_interval != 1)
        return PRECISION_SAMPLED;
    return selection->derived && selection->derived->scans.is_lower_bound ? PRECISION_LOWER_BOUND
                                                                          : PRECISION_EXACT;
}

const struct wrappers *selection_wrappers(const struct selection *selection)
{
    wrappers_find(selection->wrappers,
                  selection->derived ? selection->derived->source : selection->filter.profile);
    return selection->wrappers;
}

const struct selected_heap *selection_find_heap(const struct selection *selection, const char *name)
{
    array_for_each (heap, &selection->heaps)
        if (strcmp(heap->name, name) == 0)
            return heap;
    return NULL;
}

static enum metric usual_metric(const struct selection *selection)
{
    bool is_whole_run = selection->is_after_run && selection->query->moment == MOMENT_WHOLE_RUN;

    // A clean program has nothing live when it ends.
    if (selection_has(selection, METRIC_PEAK) &&
        (is_whole_run || !selection_has(selection, METRIC_LIVE)))
        return METRIC_PEAK;
    return selection_has(selection, METRIC_LIVE) ? METRIC_LIVE : METRIC_ALLOCATED;
}

static bool all_lack_frees(const struct profile *profile, const struct query *query)
{
    bool has_heap = false;

    array_for_each (heap, &profile->heaps) {
        if (!filter_globs_allow(&query->heaps, profile_text(profile, heap->name)))
            continue;
        if (!heap->lacks_frees)
            return false;
        has_heap = true;
    }
    return has_heap;
}

static int choose_metric(struct selection *selection, struct error *error)
{
    const struct query *query = selection->query;

    selection->metric = query->has_metric ? query->metric : usual_metric(selection);
    if (query->in_blocks && selection->profile->lacks & LACKS_BLOCKS)
        return error_set(error, EINVAL, "this profile has only bytes; leave out --blocks");
    if (!query->has_metric || selection_has(selection, query->metric))
        return 0;
    if (query->metric == METRIC_PEAK && query->moment == MOMENT_SNAPSHOT)
        return error_set(error, EINVAL, "a snapshot has no peak; leave out --metric or the @");
    return error_set(error, EINVAL, "this profile has no figures for --metric %s; try --metric %s",
                     metric_name(query->metric), metric_name(usual_metric(selection)));
}

static void replay_history(struct selection *selection)
{
    const struct profile *profile = selection->profile;

    selection->time = profile->snapshots.items[selection->query->snapshot].time;
    selection->past = memory_zeroed(profile->sites.count + 1, sizeof(struct snapshot_change *));
    for (size_t i = 0; i < selection->snapshot_count; i++)
        array_for_each (change, &profile->snapshots.items[i].changes)
            selection->past[change->site] = change;
}

static void correct_peaks(struct selection *selection)
{
    const struct profile *profile = selection->profile;
    bool has_correction = false;

    array_for_each (heap, &profile->heaps)
        has_correction |= heap->peak_correction > 0 || heap->peak_spread > 1;
    if (!has_correction)
        return;

    selection->peaks = memory_zeroed(profile->sites.count + 1, sizeof *selection->peaks);
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct profile_site *site = &profile->sites.items[i];
        const struct profile_heap *heap = &profile->heaps.items[site->heap];
        struct tally *peak = &selection->peaks[i];
        *peak = *profile_site_peak(profile, site);
        peak->excess = fmin(heap->peak_correction * peak->bytes_variance, peak->bytes);
        if (peak->excess > 0)
            peak->blocks *= 1 - peak->excess / peak->bytes;
        peak->bytes -= peak->excess;
        peak->bytes_variance *= fmax(heap->peak_spread, 1);
        peak->blocks_variance *= fmax(heap->peak_spread, 1);
    }
}

static uint64_t greater(uint64_t first, uint64_t second)
{
    return first > second ? first : second;
}

// Returns a flag for each process, which the caller frees.
static bool *pick_processes(struct selection *selection)
{
    const struct profile *profile =
        selection->derived ? selection->derived->source : selection->profile;
    bool *flags = memory_zeroed(profile->processes.count + 1, sizeof *flags);

    array_for_each (site, &profile->sites)
        flags[profile->heaps.items[site->heap].process] = true;
    array_for_each (heap, &profile->heaps)
        flags[heap->process] |= heap->lost_samples > 0;
    for (size_t i = 0; selection->derived && i < selection->profile->heaps.count; i++)
        flags[selection->profile->heaps.items[i].process] = true;

    for (size_t i = 0; i < profile->processes.count; i++) {
        const struct profile_process *process = &profile->processes.items[i];
        bool is_passing =
            !flags[i] && process->ending == PROCESS_REPLACED && profile->processes.count > 1;
        flags[i] = !is_passing && filter_wants_process(selection->query, profile, process);
        if (!flags[i])
            continue;
        *array_push(&selection->processes) = &selection->profile->processes.items[i];
        if (process->peak_rss > selection->peak_rss) {
            selection->peak_rss = process->peak_rss;
            selection->peak_own_rss = process->peak_own_rss;
        }
    }
    return flags;
}

static bool wants_heap(const struct query *query, const char *name)
{
    if (!heap_is_total(name))
        return filter_globs_allow(&query->heaps, name);
    array_for_each (glob, &query->heaps)
        if (strcmp(*glob, name) == 0)
            return true;
    return query->with_totals && query->heaps.count == 0;
}

static void gather_heaps(struct selection *selection, const bool *is_picked)
{
    const struct profile *profile = selection->profile;
    struct numbering names = {0};

    array_for_each (heap, &profile->heaps) {
        if (!is_picked[heap->process] ||
            !wants_heap(selection->query, profile_text(profile, heap->name)))
            continue;
        struct selected_heap *selected =
            numbered_item(&selection->heaps, numbering_of(&names, heap->name));
        selected->name = profile_text(profile, heap->name);
        *array_push(&selected->parts) =
            (struct heap_part){heap, &profile->processes.items[heap->process]};
    }
    numbering_free(&names);
}

static void gather_sites(struct selection *selection)
{
    const struct profile *profile = selection->profile;
    struct heap_part **parts = memory_zeroed(profile->heaps.count + 1, sizeof(struct heap_part *));

    array_for_each (heap, &selection->heaps)
        array_for_each (part, &heap->parts)
            parts[part->heap - profile->heaps.items] = part;

    for (uint32_t site = 0; site < profile->sites.count; site++) {
        struct heap_part *part = parts[profile->sites.items[site].heap];
        if (!part || !filter_keeps(&selection->filter, &profile->sites.items[site]))
            continue;
        *array_push(&part->sites) = site;
        for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
            tally_add(&part->totals[metric], selection_tally(selection, site, metric));
    }
    free((void *)parts);
}

static int compare_parts(const void *left, const void *right)
{
    const struct heap_part *first = left;
    const struct heap_part *second = right;

    return order_by_amount(first->rank, second->rank, (uintptr_t)first->heap,
                           (uintptr_t)second->heap);
}

// What a child inherited is one more noisy reading of its parent's heap, and the highest of many
// would bring back the bias of an uncorrected peak. So a child whose own blocks are lost in that
// noise does not outrank its eldest.
static void rank_parts(const struct selection *selection, struct selected_heap *heap)
{
    struct numbering families = {0};
    double *eldest_peaks = memory_zeroed(heap->parts.count, sizeof *eldest_peaks);

    array_for_each (part, &heap->parts) {
        struct tally own = {0};
        const struct tally *peak = &part->totals[METRIC_PEAK];
        size_t known = families.keys.count;
        uint32_t family = numbering_of(&families, part->process->family);
        if (family == known)
            eldest_peaks[family] = peak->bytes;

        array_for_each (site, &part->sites)
            if (!selection->profile->sites.items[*site].is_inherited)
                tally_add(&own, selection_tally(selection, *site, METRIC_PEAK));
        bool is_lost = own.bytes * own.bytes < peak->bytes_variance - own.bytes_variance;
        part->rank = is_lost ? fmin(peak->bytes, eldest_peaks[family]) : peak->bytes;
        if (selection->derived)
            part->rank = part->totals[METRIC_LIVE].bytes;
    }
    numbering_free(&families);
    free(eldest_peaks);
}

// The risk of 5% is shared among the parts whose peaks could be the highest.
static void doubt_peak(struct selected_heap *heap)
{
    double least = tally_interval(&heap->totals[METRIC_PEAK], false).low;
    double rivals = 0;

    array_for_each (part, &heap->parts)
        rivals += tally_interval(&part->totals[METRIC_PEAK], false).high >= least;
    heap->peak_doubt = 1 + 2 * log(fmax(rivals, 1)) / (1.96 * 1.96);
    heap->totals[METRIC_PEAK].bytes_variance *= heap->peak_doubt;
}

static void sum_parts(const struct selection *selection, struct selected_heap *heap)
{
    rank_parts(selection, heap);
    qsort(heap->parts.items, heap->parts.count, sizeof *heap->parts.items, compare_parts);
    heap->totals[METRIC_PEAK] = heap->parts.items[0].totals[METRIC_PEAK];
    doubt_peak(heap);

    array_for_each (part, &heap->parts) {
        if (selection->derived && selection->derived->has_exact_total)
            part->totals[METRIC_LIVE].bytes_variance = 0;
        tally_add(&heap->totals[METRIC_LIVE], &part->totals[METRIC_LIVE]);
        tally_add(&heap->totals[METRIC_ALLOCATED], &part->totals[METRIC_ALLOCATED]);
        heap->interval = greater(heap->interval, part->heap->interval);
        heap->widest_interval =
            greater(heap->widest_interval, greater(heap->interval, part->heap->widest_interval));
        heap->lost_samples += part->heap->lost_samples;
        heap->lost_bytes += part->heap->lost_bytes;
        heap->lost_frees += part->heap->lost_frees;
        heap->lacks_frees |= part->heap->lacks_frees;
    }

    heap->is_measured = selection_is_resident(selection);
    heap->metric = heap->lacks_frees ? METRIC_ALLOCATED : selection->metric;
    heap->is_sampled = heap->widest_interval > 1;
    heap->has_losses = heap->lost_samples || heap->lost_frees;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        heap->has_figures |= !tally_is_empty(&heap->totals[metric]);
}

// Of a heap in several processes, the one that peaked highest decides.
static void find_covered_heaps(struct selection *selection)
{
    array_for_each (total, &selection->heaps) {
        if (!heap_is_total(total->name) || selection->query->heaps.count)
            continue;
        array_for_each (heap, &selection->heaps)
            array_for_each (part, &total->parts)
                heap->is_covered |=
                    part->process == heap->parts.items[0].process && heap_is_in_total(heap->name);
    }
}

static double size_of(const struct selected_heap *heap, enum metric metric)
{
    return heap->totals[heap->lacks_frees ? METRIC_ALLOCATED : metric].bytes;
}

static int compare_heaps(const void *left, const void *right)
{
    const struct selected_heap *first = left;
    const struct selected_heap *second = right;

    if (first->is_covered != second->is_covered)
        return first->is_covered ? 1 : -1;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        if (size_of(first, metric) != size_of(second, metric))
            return size_of(first, metric) > size_of(second, metric) ? -1 : 1;
    return strcmp(first->name, second->name);
}

static int refuse_heaps(const struct selection *selection, struct error *error)
{
    const struct profile *profile = selection->profile;
    const char *glob = selection->query->heaps.items[0];

    if (profile->heaps.count == 0)
        return error_set(error, ENOENT, "no heap matches '%s': this profile has none", glob);
    return error_set(error, ENOENT, "no heap matches '%s'; try '%s', or leave out --heap for all",
                     glob, profile_text(profile, profile->heaps.items[0].name));
}

static int refuse_pids(const struct selection *selection, struct error *error)
{
    const struct profile *profile = selection->profile;
    uint32_t pid = selection->query->pids.items[0];

    if (profile->processes.count == 0 || profile->processes.items[0].pid == 0)
        return error_set(error, ENOENT, "this profile names no process; leave out --pid %u", pid);
    return error_set(error, ENOENT, "no process has pid %u; try %u, or leave out --pid for all",
                     pid, profile->processes.items[0].pid);
}

static int select_from(struct selection *selection, const struct profile *profile,
                       const struct query *query, struct derived *derived, struct error *error)
{
    bool is_past = query->moment == MOMENT_SNAPSHOT;

    *selection = (struct selection){
        .profile = profile,
        .query = query,
        .derived = derived,
        .time = derived ? derived->time : profile->duration,
        .snapshot_count = is_past ? query->snapshot + 1 : profile->snapshots.count,
        .is_after_run = !is_past && !derived && profile->is_launch && profile->is_finished,
        .lacks_frees = all_lack_frees(profile, query),
        .wrappers = memory_zeroed(1, sizeof *selection->wrappers),
        .heap_of = memory_zeroed(profile->heaps.count, sizeof *selection->heap_of),
    };

    int result = choose_metric(selection, error);
    if (result == 0)
        result = filter_make(&selection->filter, profile, query, error);
    if (result < 0)
        return result;
    if (selection->filter.view)
        selection->profile = selection->filter.view;

    bool *is_picked = pick_processes(selection);
    gather_heaps(selection, is_picked);
    free(is_picked);
    if (selection->processes.count == 0 && query->pids.count)
        return refuse_pids(selection, error);
    if (selection->heaps.count == 0)
        return query->heaps.count ? refuse_heaps(selection, error) : 0;

    if (is_past)
        replay_history(selection);
    else
        correct_peaks(selection);
    holders_find(selection);
    gather_sites(selection);
    own_peaks_find(selection);
    array_for_each (heap, &selection->heaps)
        sum_parts(selection, heap);
    find_covered_heaps(selection);
    qsort(selection->heaps.items, selection->heaps.count, sizeof *selection->heaps.items,
          compare_heaps);
    array_for_each (heap, &selection->heaps)
        array_for_each (part, &heap->parts)
            selection->heap_of[part->heap - profile->heaps.items] = heap;
    return 0;
}

int selection_check_query(const struct query *query, struct error *error)
{
    const char *name = derivation_name(query->derivation);

    if (query->derivation != DERIVED_RESIDENT)
        return 0;
    if (query->in_blocks)
        return error_set(error, EINVAL, "--metric %s counts only bytes; leave out --blocks", name);
    if (query->heaps.count)
        return error_set(error, EINVAL,
                         "--metric %s is of whole processes; in place of --heap, try --focus "
                         "'heap %s'",
                         name, query->heaps.items[0]);
    return 0;
}

static bool has_wanted_process(const struct profile *profile, const struct query *query)
{
    array_for_each (process, &profile->processes)
        if (filter_wants_process(query, profile, process))
            return true;
    return false;
}

int selection_make(struct selection *selection, const struct profile *profile,
                   const struct query *query, struct error *error)
{
    if (!query->derivation)
        return select_from(selection, profile, query, NULL, error);

    struct derived *derived = derived_create(profile, query);
    *selection = (struct selection){profile, query, .derived = derived};
    if (query->pids.count && !has_wanted_process(profile, query))
        return refuse_pids(selection, error);

    int result = selection_check_query(query, error);
    if (result == 0)
        result = (query->derivation == DERIVED_RESIDENT ? resident_view_fill
                                                        : scan_view_fill)(derived, error);
    return result < 0 ? result
                      : select_from(selection, derived->profile, &derived->query, derived, error);
}

void selection_free(struct selection *selection)
{
    array_for_each (heap, &selection->heaps) {
        array_for_each (part, &heap->parts)
            array_free(&part->sites);
        array_free(&heap->parts);
    }
    array_free(&selection->heaps);
    free((void *)selection->past);
    free(selection->holders);
    free(selection->peaks);
    free((void *)selection->heap_of);
    array_free(&selection->processes);
    if (selection->wrappers)
        wrappers_free(selection->wrappers);
    free(selection->wrappers);
    filter_free(&selection->filter);
    derived_destroy(selection->derived);
    *selection = (struct selection){0};
}

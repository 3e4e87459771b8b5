// The part of a profile that a query picks: the sites of each heap, at one moment. Every format
// takes its figures from here, and so they all agree.
//
// Heaps can nest, so there is no total over heaps. Heaps of one name are one selected heap with a
// part for each process. The parts' live and allocated tallies add up. Their peaks were at
// different times and do not: the peak of a selected heap is that of its highest part. holders.h
// says whose blocks count as live.
#pragma once

#include <math.h>

#include "daemon/analysis/select/derived.h"
#include "daemon/analysis/select/filter.h"
#include "daemon/analysis/select/query.h"
#include "daemon/analysis/select/wrappers.h"
#include "daemon/base/error.h"
#include "daemon/profile/profile.h"

// With this many intervals' worth of bytes, the chance of no sample is e^-3, or 5%.
enum { SELECTION_UNSEEN_SAMPLES = 3 };

// Sampling says little of the number of small blocks. Those that it missed are taken to be no
// smaller than this.
enum { SELECTION_SMALL_BLOCK = 16 };

struct own_peak {
    struct tally least; // if it is known, the peak itself; its blocks may not be counted
    double most;        // with the sampling error
    bool is_known;
};

// Which of a process's live blocks count. Each includes those before it. Inherited blocks are
// unclaimed if no older process holds them, or did at its end.
enum holding { HOLDS_NOTHING, HOLDS_OWN, HOLDS_UNCLAIMED, HOLDS_UNSHARED, HOLDS_ALL };

struct holder {
    enum holding now;           // at the selection's moment
    enum holding alone;         // the same, were it the only process
    enum holding while_running; // on a timeline
};

struct heap_part {
    const struct profile_heap *heap;
    const struct profile_process *process;
    ARRAY(uint32_t) sites;
    struct tally totals[METRIC_COUNT];
    double rank;              // among the parts, by peak
    struct own_peak own_peak; // see own_peak.h
};

struct selected_heap {
    const char *name;
    ARRAY(struct heap_part) parts; // at least one; the highest peak first
    struct tally totals[METRIC_COUNT];
    uint64_t interval;        // the widest that was asked for; 1 is exact and 0 unknown
    uint64_t widest_interval; // the widest that was used
    uint64_t lost_samples, lost_bytes, lost_frees;
    // The highest of several sampled peaks is less sure than one. This multiplies a peak's
    // variance.
    double peak_doubt;
    bool is_sampled;    // for at least a while
    bool has_losses;    // of samples or frees
    bool is_measured;   // so a tally with no variance was measured
    bool is_covered;    // the selection has a total that includes it, and is the one to read
    bool has_figures;   // one of its totals is not empty
    bool lacks_frees;   // in some part, so only what it allocated is known
    enum metric metric; // the one to show: the selection's, if the heap has that
};

// How far a figure can be trusted.
enum precision {
    PRECISION_EXACT,
    PRECISION_SAMPLED,     // it has a 95% interval
    PRECISION_INCOMPLETE,  // more was lost than such an interval would cover
    PRECISION_UNKNOWN,     // the profile does not say
    PRECISION_LOWER_BOUND, // every block was counted, but more of them may have leaked
};

struct selection {
    const struct profile *profile; // without the frames that the query hides
    const struct query *query;
    enum metric metric;    // the one to show, where only one is shown
    uint64_t time;         // of the moment
    size_t snapshot_count; // up to and including the moment
    bool lacks_frees;      // as every heap that the query names does
    bool is_after_run;     // the moment is the end of a command that the session started
    uint64_t peak_rss;     // the highest of its processes'
    uint64_t peak_own_rss; // the profiler's share of that
    ARRAY(struct selected_heap) heaps;    // the largest first
    const struct selected_heap **heap_of; // each heap of the profile; NULL if it is not picked
    const struct snapshot_change **past;  // each site's state at a snapshot; otherwise NULL
    struct holder *holders;               // for each process of the profile
    struct tally *peaks; // each site's share, corrected; NULL if no heap has a correction
    // Those that the query picks. One that only forked and ran another program is left out.
    ARRAY(const struct profile_process *) processes;
    struct filter filter;
    struct wrappers *wrappers; // use selection_wrappers()
    // If the query asks for one, `profile` and `query` are this one's. There is then one heap, and
    // the metric is METRIC_LIVE. Otherwise NULL.
    struct derived *derived;
};

// Fails if a pattern is malformed, or the profile has no such metric, or no heap or process that
// matches (-ENOENT), or nothing to derive from (-ENODATA). The profile and the query must outlive
// the selection, unchanged. It may be freed after a failure too.
int selection_make(struct selection *selection, const struct profile *profile,
                   const struct query *query, struct error *error);
void selection_free(struct selection *selection);

// Fails if no profile could answer the query. selection_make() does this too.
int selection_check_query(const struct query *query, struct error *error);

static inline bool selection_is_resident(const struct selection *selection)
{
    return selection->query->derivation == DERIVED_RESIDENT;
}

// They are looked for only if they are needed.
const struct wrappers *selection_wrappers(const struct selection *selection);

// The heap of that name, or NULL.
const struct selected_heap *selection_find_heap(const struct selection *selection,
                                                const char *name);

bool selection_has(const struct selection *selection, enum metric metric);

static inline bool selection_heap_has(const struct selection *selection,
                                      const struct selected_heap *heap, enum metric metric)
{
    return selection_has(selection, metric) && (metric == METRIC_ALLOCATED || !heap->lacks_frees);
}

const struct tally *selection_tally(const struct selection *selection, uint32_t site,
                                    enum metric metric);

// What a site has live at the moment, whether or not that counts.
const struct tally *selection_held(const struct selection *selection, uint32_t site);

// The 95% interval of a tally of the heap's. Blocks that got no sample add no variance, so in a
// sampled heap the upper bound is at least three samples' worth above the estimate.
struct confidence selection_confidence(const struct selected_heap *heap, const struct tally *tally,
                                       bool in_blocks);

enum precision selection_precision(const struct selection *selection,
                                   const struct selected_heap *heap, const struct tally *tally);

// The bytes that sampling misses altogether in 5% of runs; 0 in an exact heap.
double selection_unseen_bytes(const struct selected_heap *heap);

// The tally's bytes or blocks, whichever the query counts.
static inline double selection_amount(const struct selection *selection, const struct tally *tally)
{
    return selection->query->in_blocks ? tally->blocks : tally->bytes;
}

// How many of the heap's parts add up to its figure.
static inline size_t selection_summed_parts(const struct selected_heap *heap, enum metric metric)
{
    return metric == METRIC_PEAK ? 1 : heap->parts.count;
}

// For qsort(): the greater amount comes first, and of equal ones the lower id.
static inline int order_by_amount(double first, double second, uint64_t first_id,
                                  uint64_t second_id)
{
    if (first != second)
        return first > second ? -1 : 1;
    return (first_id > second_id) - (first_id < second_id);
}

static inline double percent_of(double part, double whole)
{
    return whole ? 100 * part / whole : 0;
}

// The part's share of the whole's bytes or of its blocks, whichever is greater.
static inline double greater_share(const struct tally *part, const struct tally *whole)
{
    return fmax(whole->bytes > 0 ? part->bytes / whole->bytes : 0,
                whole->blocks > 0 ? part->blocks / whole->blocks : 0);
}

static inline bool tally_is_empty(const struct tally *tally)
{
    return tally->bytes == 0 && tally->blocks == 0;
}

// "peak", "live" or "allocated".
const char *metric_name(enum metric metric);

// The same, or the name of what the selection derives.
static inline const char *selection_metric_name(const struct selection *selection,
                                                enum metric metric)
{
    return selection->derived ? derivation_name(selection->query->derivation) : metric_name(metric);
}

// The figures that a check judges: for each process's heap, its peak, what it never freed, what
// it allocated and what it leaked, each with the range that the truth may lie in.
#pragma once

#include "daemon/analysis/totals/call_tree.h"
#include "daemon/analysis/verdicts/notices.h"
#include "daemon/base/json.h"
#include "daemon/check/suppressions.h"

// The first three are those metrics.
enum figure {
    FIGURE_PEAK = METRIC_PEAK,
    FIGURE_LIVE_AT_EXIT = METRIC_LIVE,
    FIGURE_ALLOCATED = METRIC_ALLOCATED,
    FIGURE_LEAKED, // unreachable, if the heap was searched; otherwise a copy of the second
    FIGURE_COUNT,
};

// What does not count as leaked, or as live at exit.
struct leak_rules {
    struct suppressions suppressions;
    bool counts_runtime_blocks;
};

struct estimate {
    double bytes, low, high;
};

struct measure {
    struct estimate estimate;
    const char *problem; // why it cannot be judged, and the way out; or NULL
    bool is_lower_bound; // the problem is only that something was not seen, so it can still fail
    bool is_skipped;     // there is no such figure: a program that ran another has not leaked
    double suppressed_bytes, runtime_bytes; // left out of it
};

struct measured_part {
    const struct selected_heap *heap;
    const struct heap_part *part;
    struct measure of[FIGURE_COUNT];
    const struct profile_scan *scan; // or NULL
};

// Whether the process went on after its search, and has ended.
static inline bool scan_is_outdated(const struct measured_part *row)
{
    return !row->scan->is_at_exit && !row->scan->doubt &&
           row->part->process->ending != PROCESS_RUNNING;
}

struct measured_process {
    const struct profile_process *process;
    struct measure resident;
};

// Whether the resident memory of processes is judged, and whether their heaps are not.
enum resident_interest { RESIDENT_IGNORED, RESIDENT_TOO, RESIDENT_ALONE };

struct measurements {
    struct selection selection;
    ARRAY(struct measured_part) parts;
    enum resident_interest interest;
    ARRAY(struct measured_process) processes; // empty with RESIDENT_IGNORED
    bool *is_suppressed, *is_runtime;         // of each node of the profile that was given
    const struct profile *profile;
    notice_list problems; // why the profile as a whole cannot pass
};

// Fails as selection_make() does. It may be freed after a failure too.
int measurements_make(struct measurements *measurements, const struct profile *profile,
                      const struct query *query, const struct leak_rules *rules,
                      enum resident_interest interest, struct error *error);
void measurements_free(struct measurements *measurements);

// The sites that a figure counts, with their tallies. The caller frees the list.
site_tallies measurements_list_sites(const struct measurements *measurements,
                                     const struct measured_part *row, enum figure figure);

void estimate_put(struct json_writer *json, const char *key, const struct estimate *estimate);

// Its key in JSON.
static inline const char *figure_name(enum figure figure)
{
    static const char *const names[FIGURE_COUNT] = {"peak", "live_at_exit", "allocated", "leaked"};
    return names[figure];
}

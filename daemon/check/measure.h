// The figures that a check judges: for each process's heap, its peak, what it leaked and what it
// allocated, each with the range that the truth may lie in. METRIC_LIVE stands for leaked.
#pragma once

#include "daemon/analysis/verdicts/notices.h"
#include "daemon/base/json.h"
#include "daemon/check/suppressions.h"

// What does not count as leaked.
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
};

struct measured_part {
    const struct selected_heap *heap;
    const struct heap_part *part;
    struct measure of[METRIC_COUNT];
    double suppressed_bytes, runtime_bytes; // live, and left out of what leaked
};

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

bool measurements_count_site(const struct measurements *measurements, uint32_t site,
                             enum metric metric);

void estimate_put(struct json_writer *json, const char *key, const struct estimate *estimate);

// "peak", "leaked" or "allocated".
static inline const char *measure_name(enum metric metric)
{
    return metric == METRIC_LIVE ? "leaked" : metric_name(metric);
}

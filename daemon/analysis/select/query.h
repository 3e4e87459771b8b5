// What a reader asks of a profile. A zeroed query asks for the usual view of all of it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "daemon/base/array.h"

enum metric { METRIC_PEAK, METRIC_LIVE, METRIC_ALLOCATED, METRIC_COUNT };

// Metrics that are no figure of a heap. See derived.h.
enum derivation { DERIVED_NONE, DERIVED_RESIDENT, DERIVED_LEAKED, DERIVED_HELD, DERIVED_COUNT };

enum moment {
    MOMENT_WHOLE_RUN,
    MOMENT_SNAPSHOT,
    MOMENT_END,
};

typedef ARRAY(const char *) glob_list;

// What a regular expression does to the stacks that have a frame that matches it.
enum stack_filter {
    FILTER_FOCUS,  // keeps only those
    FILTER_IGNORE, // leaves them out
    FILTER_HIDE,   // keeps them, without that frame
    FILTER_COUNT,
};

struct profile_process;

// An empty list filters nothing, and any one entry of a list may match.
struct query {
    bool has_metric;
    enum metric metric;
    enum derivation derivation;               // in place of a metric
    bool wants_no_owners;                     // of the parts of resident memory
    const struct profile_process *highest_of; // if not NULL, only that one's highest account
    bool in_blocks;
    enum moment moment;
    size_t snapshot;  // its index, with MOMENT_SNAPSHOT
    bool is_compared; // with a snapshot of the same profile, at this time
    uint64_t compared_time;
    glob_list heaps, threads, tags;
    ARRAY(uint32_t) pids;
    glob_list excluded_processes;     // by name
    glob_list patterns[FILTER_COUNT]; // extended regular expressions
    glob_list wrappers;               // functions whose blocks are charged to their callers
    bool keeps_all_frames;            // a site is the innermost frame, even if it is a library's
    bool with_totals;                 // see heap_is_total()
    const char *file;                 // the profile's, as it was named; or NULL
    uint64_t top;                     // the rows in a table; 0 means the usual number
    bool as_tree;                     // text shows the call tree in place of its tables
};

// Whether it leaves out some of the sites of a process's heap.
static inline bool query_filters_sites(const struct query *query)
{
    return query->threads.count || query->tags.count || query->patterns[FILTER_FOCUS].count ||
           query->patterns[FILTER_IGNORE].count;
}

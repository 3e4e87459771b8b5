// What a heap does over time: the sites that keep growing, and those that churn.
// docs/reports.md gives the rules.
#pragma once

#include "daemon/analysis/totals/call_tree.h"
#include "daemon/analysis/verdicts/growth.h"

// Whether a question could be answered, and if not why.
enum trend_basis {
    TREND_KNOWN,
    TREND_NO_DATA,   // the profile, or the moment, has no snapshots or no lifetimes
    TREND_TOO_SHORT, // no process ran for long enough, or with enough snapshots
    TREND_NO_FREES,  // the heap lacks them
};

// Of some live bytes that were searched for leaks: those that were unreachable, and those of the
// root that held the most. It is all zero if there was no search.
struct reach {
    double bytes, lost, held;
    const struct scan_row *root; // or NULL
};

static inline bool reach_is_lost(const struct reach *reach)
{
    return 2 * reach->lost > reach->bytes;
}

// A line of code and its nearest callers, whose live bytes keep rising in one process or in
// several. Stacks that end in the same line and are too small to judge alone are judged together.
struct leak_suspect {
    uint32_t node;         // in the trends' tree: the innermost frame of its largest stack
    uint32_t site;         // the largest of its sites
    uint32_t stacks;       // how many it has
    bool has_many_callers; // those of `node` are only some of them
    const struct profile_process *process; // the one in which it grew fastest
    uint32_t processes;
    double rate;                  // bytes a second
    struct tally growth;          // over the time that `rate` was measured
    double points[GROWTH_LEVELS]; // its live bytes, evenly spaced from start-up to `to`
    int onset;                    // the point at `from`
    uint64_t from, to;
    bool is_freed_later; // most of it was freed between `to` and the selection's moment
    struct reach reach;
};

// A stack whose live bytes keep rising, and that is no suspect.
struct cleared_stack {
    uint32_t node; // in the trends' tree: the innermost frame
    double gain;   // in bytes
};

typedef ARRAY(struct cleared_stack) cleared_list; // the greatest gain first

// The anonymous memory of a process that the session joined late.
struct late_memory {
    const struct profile_process *process; // NULL if there is no such process
    double before, after;                  // 0 if unknown
    bool is_flat;
};

// The stacks that end in one line and the same callers, whose blocks mostly live under 1 ms.
struct churn_site {
    uint32_t node;            // in the trends' tree: the innermost frame of one of its stacks
    uint32_t site;            // one of its sites
    struct tally short_lived; // the blocks that were freed within 1 ms
    double allocated_blocks;
    double percent; // the short-lived, of all blocks that the heap allocated
    double mean_size;
    uint64_t median_lifetime; // an upper bound for the short-lived: 10 µs, 100 µs or 1 ms
};

enum { CHURN_CALLERS = 2 };

struct trends {
    struct call_tree tree; // names the frames; it has parents, but no totals and no child links
    enum trend_basis growth_basis, churn_basis;
    ARRAY(struct leak_suspect) suspects; // the unreachable first, and then the fastest
    cleared_list turnover;               // their blocks took the place of others
    cleared_list undecided;              // they may have, or may be leaks
    struct late_memory late;             // of several processes, the one that grew most
    bool may_hide_leak;                  // some turnover is known only from the process's memory
    ARRAY(struct churn_site) churners;   // the most blocks first
};

// Takes time in proportion to the heap's sites and the history's changes. The tree keeps so many
// callers, and at least CHURN_CALLERS.
void trends_make(struct trends *trends, const struct selection *selection,
                 const struct selected_heap *heap, uint32_t callers);
void trends_free(struct trends *trends);

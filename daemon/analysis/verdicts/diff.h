// The difference between two selections: of two profiles, or of one at two moments.
//
// Heaps are matched by name. Calls are matched by the function's name and its file's (see
// diff_files.h), not by line or address, so a match survives rebuilds and address randomisation.
// Frames with no name are matched by module and offset. Of the peaks of several processes, the
// highest is compared.
#pragma once

#include "daemon/analysis/verdicts/notices.h"

// In bytes or blocks, whichever the query counts.
struct change {
    double before, after;
    double variance; // of after - before
};

struct diff_function {
    const char *name, *short_name;
    const char *file, *module; // with as few folders as will do; they may be empty
    bool is_library;           // it is not the user's own code
};

// Node 0 is the root, which is named after the heap, and a parent precedes its children.
struct diff_node {
    uint32_t parent;
    uint32_t first_child, next_sibling; // 0 for none
    uint32_t function;                  // in the diff's functions
    struct change total;                // with all that it calls
    struct change self;
    // If `self` is not empty: the node on its stack that is its site, as CALL_TREE_OWN_CODE has it,
    // and that site's caller, or 0 if it is not worth showing.
    uint32_t site, caller;
};

struct diff_heap {
    const char *name;
    const struct selected_heap *before, *after; // one may be NULL
    ARRAY(struct diff_node) nodes;
    enum metric metric; // the selections', unless a side lacks frees
    enum precision precision;
    bool is_covered;     // as a selected heap is, on each side that has it
    double least_margin; // what sampling may have missed altogether; 0 if both sides are exact
};

struct diff {
    const struct selection *before, *after; // they have the same metric and unit
    const char *before_name, *after_name;   // as the reader gave them
    ARRAY(struct diff_function) functions;
    struct profile *pool; // holds the functions' strings
    ARRAY(struct diff_heap) heaps;
    bool is_one_run; // the selections are two moments of one profile
};

// The caller sets the fields before `functions`, which must outlive the diff, and zeroes the rest.
// If the selections share a profile, only blocks born or freed between them add to the variance.
void diff_make(struct diff *diff);
void diff_free(struct diff *diff);

// Those of both sides and all their heaps. The caller frees them.
notice_list diff_notices(const struct diff *diff);

// Half the width of the change's 95% interval.
double diff_margin(const struct diff_heap *heap, const struct change *change);

// Whether sampling alone could account for a change. It is false where nothing changed.
bool diff_is_noise(const struct diff_heap *heap, const struct change *change);

static inline double change_amount(const struct change *change)
{
    return change->after - change->before;
}

static inline bool change_is_empty(const struct change *change)
{
    return change->before == 0 && change->after == 0;
}

static inline void change_add(struct change *sum, const struct change *part)
{
    sum->before += part->before;
    sum->after += part->after;
    sum->variance += part->variance;
}

// Picks the parts of a heap's diff that are worth showing. The caller frees each array.
#pragma once

#include "daemon/analysis/totals/flame.h"
#include "daemon/analysis/verdicts/diff.h"

// The stacks whose site is in one function, called by one other.
struct diff_site {
    const struct diff_heap *heap;
    uint32_t function, caller; // the caller may be PROFILE_NONE
    struct change change;
    bool is_noise;
};

struct diff_ranking {
    ARRAY(struct diff_site) rows; // the largest change first, and noise last
    size_t rest_count;            // the rows beyond the limit
    struct change rest;
};

enum diff_direction { DIFF_GREW, DIFF_SHRANK, DIFF_DIRECTIONS };

void diff_rank(const struct diff_heap *heap, size_t limit,
               struct diff_ranking rankings[DIFF_DIRECTIONS]);

// The same across the heaps that no total covers, and without the changes that may be noise.
void diff_rank_heaps(const struct diff *diff, size_t limit,
                     struct diff_ranking rankings[DIFF_DIRECTIONS]);

// The stacks under one child of the root, in a diff of derived profiles. What it allocated itself
// is left out, and both directions share one ranking.
struct diff_ranking diff_rank_group(const struct diff_heap *heap, uint32_t group, size_t limit);

// The root's children that changed, as nodes, the largest change first.
typedef ARRAY(uint32_t) diff_groups;
diff_groups diff_changed_groups(const struct diff_heap *heap);

// A stack is as wide as the larger of its two amounts, so that what vanished is seen too. A box
// has its width in `total.bytes`.
flame diff_flame(const struct diff_heap *heap, double least_share);

struct diff_call {
    double moved;  // all growth and shrinkage in it and its callees, neither cancelling
    uint32_t kept; // its own node, or else that of its nearest caller that is kept
};

// One for each node. Keeps the root, and the calls that have at least `least_share` of all that
// moved.
struct diff_call *diff_prune(const struct diff_heap *heap, double least_share);

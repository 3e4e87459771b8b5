// Lays a call tree out as the boxes of a flamegraph. Calls too small to keep are summed into one
// box under their caller, so nothing goes missing.
#pragma once

#include "daemon/analysis/totals/call_tree.h"

struct flame_box {
    uint32_t node;   // or PROFILE_NONE, in a box that sums small calls
    uint32_t summed; // how many calls it sums
    uint32_t depth;
    double offset; // from the root's left edge, in what the query counts
    struct tally total;
};

// Each box comes before those of its callees, and the larger of two siblings first.
typedef ARRAY(struct flame_box) flame;

// Keeps the nodes that have at least `least_share` of the root's bytes or blocks, and fewer if
// there would be more than `most_nodes`. The caller frees the array.
flame flame_make(const struct call_tree *tree, double least_share, size_t most_nodes);

// The name to draw in a box. The caller frees it.
char *flame_label(const struct call_tree *tree, const struct flame_box *box);

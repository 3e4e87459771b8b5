// Lays a call tree out as the boxes of a flamegraph, or the rows of an outline. Calls too small to
// keep are summed into one box under their caller.
#pragma once

#include "daemon/analysis/totals/call_tree.h"

struct flame_box {
    uint32_t node;   // or PROFILE_NONE, in a box that sums small calls
    uint32_t summed; // how many calls it sums
    uint32_t depth;
    bool is_first, is_last; // of its siblings
    double offset;          // from the root's left edge, in what the query counts
    struct tally total;
};

// Each box comes before those of its callees, and the larger of two siblings first.
typedef ARRAY(struct flame_box) flame;

// Keeps the nodes that have at least `least_share` of the root's bytes or blocks, and fewer if
// there would be more than `most_nodes`. The caller frees the array.
flame flame_make(const struct call_tree *tree, double least_share, size_t most_nodes);

// Keeps the boxes, summed ones too, that have at least `least_share` of the root in the one unit.
flame flame_outline(const struct call_node *nodes, bool in_blocks, double least_share);

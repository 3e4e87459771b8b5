// The heaviest allocation sites, stacks and tags of a heap.
#pragma once

#include "daemon/analysis/select/numbering.h"
#include "daemon/analysis/totals/call_tree.h"

// Numbers the groups of stacks that share their innermost frame and the names of so many callers.
// Set the first two fields and zero the rest.
struct grouping {
    const struct call_tree *tree;
    uint32_t callers;
    ARRAY(uint32_t) nodes; // the first of each group
    struct numbering chains, groups;
};

// Groups are numbered from 0 in the order that they are first seen.
uint32_t grouping_index(struct grouping *grouping, uint32_t node);
void grouping_free(struct grouping *grouping);

struct ranked {
    uint32_t id; // a tag's string, or the tree's node for the innermost frame of one of its stacks
    struct tally tally;
};

// The caller frees the rows.
struct ranking {
    ARRAY(struct ranked) rows; // the heaviest first, in what the query counts
    size_t rest_count;         // the rows beyond the limit
    struct tally rest;
};

// Builds the tree, and groups its stacks by their innermost frame and the names of so many callers.
struct ranking ranking_of_stacks(struct call_tree *tree, const struct selected_heap *heap,
                                 enum metric metric, uint32_t callers, size_t limit);

// The same for a node of a tree that has been built, and all that it calls.
struct ranking ranking_under(const struct call_tree *tree, uint32_t top, uint32_t callers,
                             size_t limit);

// It has no rows if no block has a tag.
struct ranking ranking_of_tags(const struct selection *selection, const struct selected_heap *heap,
                               size_t limit);

// Drops the rows, after the first, that hold too few of the whole's bytes for a summary.
void ranking_drop_minor(struct ranking *ranking, const struct tally *whole);

// Whether what is live is worth a ranking beside the peak's: it is neither minor nor the same.
bool ranking_needs_live(const struct selected_heap *heap);

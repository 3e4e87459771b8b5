// The heaviest allocation sites of a call tree.
#pragma once

#include "daemon/analysis/totals/call_tree.h"

#define RANKING_WHOLE_STACKS UINT32_MAX

// Numbers the groups of stacks that share their innermost frame and the names of so many callers.
// Set the first two fields and zero the rest.
struct grouping {
    const struct call_tree *tree;
    uint32_t callers;
    ARRAY(uint32_t) nodes; // the first of each group
    struct table index;
};

// Groups are numbered from 0 in the order that they are first seen.
uint32_t grouping_index(struct grouping *grouping, uint32_t node);
void grouping_free(struct grouping *grouping);

struct ranked {
    uint32_t node; // the innermost frame of one of its stacks
    struct tally tally;
    double amount; // in what the query counts
};

typedef ARRAY(struct ranked) ranking;

// Groups stacks by their innermost frame and the names of so many callers, heaviest group first.
// The caller frees the array.
ranking ranking_make(const struct call_tree *tree, uint32_t callers);

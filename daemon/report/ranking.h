// The heaviest allocation sites of a call tree.
#pragma once

#include "daemon/report/call_tree.h"

#define RANKING_WHOLE_STACKS UINT32_MAX

struct ranked {
    uint32_t node; // the innermost frame of one of its stacks
    struct tally tally;
    double amount; // in what the query counts
};

typedef ARRAY(struct ranked) ranking;

// Groups stacks by their innermost frame and the names of so many callers, heaviest group first.
// The caller frees the array.
ranking ranking_make(const struct call_tree *tree, uint32_t callers);

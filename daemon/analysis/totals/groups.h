// The groups of a derived profile, each with its heaviest sites.
#pragma once

#include "daemon/analysis/totals/ranking.h"

struct group {
    const char *label;
    struct tally tally;
    struct ranking sites;
};

struct groups {
    struct call_tree tree;
    ARRAY(struct group) all; // the heaviest first
};

// `callers` and `most_sites` are as for ranking_of_stacks(). The selection must outlive the groups.
void groups_make(struct groups *groups, const struct selection *selection, uint32_t callers,
                 size_t most_sites);
void groups_free(struct groups *groups);

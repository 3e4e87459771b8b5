// What a search for leaks says of the blocks of growing stacks.
#pragma once

#include "daemon/analysis/verdicts/tracks.h"
#include "daemon/analysis/verdicts/trends.h"

// The search of one process, by the nodes of a tree.
struct holdings {
    struct call_tree *tree;
    const struct profile_scan *scan; // or NULL
    const struct heap_part *part;
    struct row_place *places; // of each row, once they are needed
};

void holdings_init(struct holdings *holdings, struct call_tree *tree, const struct heap_part *part);
void holdings_free(struct holdings *holdings);

// Of a track's stack, or of all that end in its line if it has several.
struct reach holdings_reach(struct holdings *holdings, const struct track *track);

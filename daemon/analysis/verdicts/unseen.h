// Finds processes whose memory is mostly outside their heaps, as it is when a program has an
// allocator that we cannot see.
#pragma once

#include "daemon/analysis/select/selection.h"

struct unseen_memory {
    const struct profile_process *process;
    double anonymous; // the most that it had, beyond what it had when it joined
    double seen;      // the peaks of all its heaps together
};

typedef ARRAY(struct unseen_memory) unseen_list;

// Of the selected processes, the largest first. A query that picks heaps asks nothing about the
// rest of a process, and so has none. The caller frees the array.
unseen_list unseen_find(const struct selection *selection);

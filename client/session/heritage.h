// The live samples that a forked child has from its parent.
//
// The child keeps its copy of the live set, slots and all, and tells the daemon only how long its
// parent's streams were at the fork. The daemon has the rest. So a fork costs the same however many
// blocks there are.
#pragma once

#include <stdbool.h>

#include "common/record.h"

struct heritage {
    bool is_forked;
    struct session_id session_id; // the parent's
    struct {
        struct record_inherit record;
        uint64_t positions[MOST_SHARDS - 1];
    } claim;
};

// Drops all of the parent's session but live sets that can be used. The process may be new too.
struct heritage heritage_take(void);

// With the lock held and the channel just opened: keeps those live sets if this is the parent's
// session, and otherwise opens a new one. `heritage` may be NULL. False if there is no memory.
bool heritage_open_live_set(const struct heritage *heritage);

// Gives a forked child the blocks that its parent had at the fork.
//
// A parent counts its forks in its status. While a child is owed its blocks, the parent's intake
// logs each change, and so can go back to the positions that the child names.
//
// Processes that hold blocks in common are a family. Each block is charged to one of them, the
// oldest that holds it as far as can be, and is `shared` in the others. When that one frees it or
// ends, the next takes it up. So a sum over the family counts each block once.
#pragma once

#include "daemon/intake/intake.h"

// `forks` must stay readable until intake_leave().
void intake_watch_forks(struct intake *intake, const _Atomic uint32_t *forks);

// What a forked child has claimed and is paused for, or NULL.
const struct record_inherit *intake_claim(const struct intake *intake);

// What an heir of it would cost, at most.
struct inheritance_size {
    uint64_t blocks, memory;
};

struct inheritance_size intake_size_up(const struct intake *parent);

// Both settle the claim. `parent` may be NULL, and has been read as far as it can be. The first
// returns false if the parent's blocks at the fork are no longer known. The second copies nothing.
bool intake_inherit_from(struct intake *heir, struct intake *parent);
void intake_forgo(struct intake *heir, struct intake *parent);

// Whether a child that it forked has yet to settle.
bool intake_has_heirs(struct intake *intake);

// Whether it has yet to be read up to an heir's fork, and whether its heirs should wait no longer.
bool intake_is_before_fork(const struct intake *intake, const struct intake *heir);
bool intake_has_long_log(const struct intake *intake);

// Gives up on children that have not come for some seconds. Call it now and then.
void intake_expire_forks(struct intake *intake, uint64_t time);

// For a client that is let go. If its process has ended, others take up its blocks.
void intake_leave(struct intake *intake, bool has_ended);

// Keeps it for its heirs, until a further intake_destroy().
void intake_hold(struct intake *intake);

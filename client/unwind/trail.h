// The outer part of a thread's last stack, which the next one mostly shares.
//
// One frame that is the same proves nothing. So the trail lists every word that the walk read on
// its way through those frames: each return address, and each saved frame pointer that mattered.
// If a new walk reaches a frame of the trail, and all the words from there on are as they were, it
// would go on exactly as the last did. Comparing them is several times quicker, since no load waits
// for the one before.
//
// It holds only ordinary frames on the thread's own stack, in modules that are never unloaded.
#pragma once

#include "client/base/scratch.h"

enum { MOST_MARKS = 1024, KEPT_STEPS = 512 };

// A frame's return address, or else a saved frame pointer.
struct mark {
    const uintptr_t *place;
    uintptr_t value;
    uintptr_t bp;    // that the walk must have at this frame, or 0 if it does not matter
    uint32_t number; // of the frame; 0 for a frame pointer
    uint32_t depth;  // the frames from here outwards
};

struct trail {
    uint64_t walks;       // it differs for each walk, in any trail
    uintptr_t stack_high; // of the thread whose it is
    uint32_t misses;      // walks in a row that had little in common with it

    // The last so many frames that this walk has met, by their depth, and where each begins.
    const struct frame *frames[KEPT_STEPS];
    const uintptr_t *stack_pointers[KEPT_STEPS];

    // From the outermost. The first is none, and lies at the top of the stack. The one after the
    // last has no place.
    struct mark marks[1 + MOST_MARKS];
};

static_assert(sizeof(struct trail) <= SCRATCH_TRAIL_SIZE, "it fits in a scratch buffer");

// Call it once, at start-up.
void trail_start(uintptr_t address_in_libc);

// Empties a trail, and makes it this thread's. Returns whether it can be used.
bool trail_reset(struct trail *trail);

// Ends the trail after `mark`.
static inline void trail_cut(const struct mark *mark)
{
    ((struct mark *)mark)[1].place = NULL;
}

// Returns the innermost mark up to which all are intact. `sp` is on the thread's own stack.
static inline __attribute__((always_inline, no_sanitize("address", "thread"))) const struct mark *
trail_check(const struct trail *trail, const uintptr_t *sp)
{
    const struct mark *mark = trail->marks;

    while (likely(mark[1].place >= sp - 1 && *mark[1].place == mark[1].value))
        mark++;
    return mark;
}

// Adds the `depth` steps that led to `mark`, from the last one back, and ends the trail there.
void trail_extend(struct trail *trail, const struct mark *mark, uint32_t depth);

// Writes the numbers of the outermost `depth` frames, innermost first.
void trail_copy(const struct trail *trail, uint32_t depth, uint32_t *frames);

// What a running session's heaps and sites hold, and how fast they allocate, as rows for `top`.
//
// Every refresh brings a new profile with indexes of its own, so a row is known by a key that is
// made from its text.
#pragma once

#include "daemon/analysis/select/display_frames.h"
#include "daemon/analysis/select/libraries.h"
#include "daemon/analysis/select/selection.h"

enum column { COLUMN_LIVE, COLUMN_PEAK, COLUMN_RATE, COLUMN_BLOCKS, COLUMN_COUNT };

enum { ACTIVITY_CALLERS = 8 };

struct activity {
    struct tally totals[METRIC_COUNT];
    double allocated_before;     // in bytes, by the start of the span
    double values[COLUMN_COUNT]; // the rate is in bytes a second, and the blocks are live ones
    bool lacks_frees; // so what it allocated takes the place of what is live, and it has no peak

    // A heap's row has none of these.
    uint64_t key;
    uint32_t frame;
    uint32_t callers[ACTIVITY_CALLERS]; // the functions that all of its stacks share
    uint32_t caller_count;
    bool has_more_callers;
    char via[LIBRARY_NAME_SIZE]; // as call_tree_via() gives it for one of its stacks
};

typedef ARRAY(struct activity) activity_list;

// The tally behind COLUMN_LIVE and COLUMN_BLOCKS.
static inline const struct tally *activity_amount(const struct activity *row)
{
    return &row->totals[row->lacks_frees ? METRIC_ALLOCATED : METRIC_LIVE];
}

// The frames that have been opened, from the allocation site outwards.
struct opened_frame {
    uint64_t key;
    char *name;
};

typedef ARRAY(struct opened_frame) frame_path;

// Two moments of a session. Rates are for the time between them. If `before` is zeroed, they are
// for all of the session.
struct span {
    const struct selection *before, *now;
};

// A row for each heap, in the selection's order.
activity_list activity_of_heaps(struct span span);

// The heap's allocation sites if the path is empty, and otherwise the callers of its last frame,
// with what they allocated through the whole path. The caller frees the array and `frames`, which
// names its frames and callers.
activity_list activity_of_frames(struct span span, const struct selected_heap *heap,
                                 const frame_path *path, enum column order, struct frames *frames);

// The lines of top's tables: heaps, allocation sites and callers, each with all of its figures.
//
// Every refresh brings a new profile with indexes of its own, so a row is known by a key that is
// made from its text.
#pragma once

#include "daemon/analysis/select/selection.h"
#include "daemon/base/units.h"

enum column { COLUMN_LIVE, COLUMN_PEAK, COLUMN_RATE, COLUMN_BLOCKS, COLUMN_COUNT };

// The text is the profiled program's, and is not escaped.
struct row {
    uint64_t key;
    char *name;
    char *place;   // file and line, or module; it may be empty
    char *callers; // " ← parse ← main": as far as all of its stacks agree
    struct tally live;
    double values[COLUMN_COUNT]; // the rate is in bytes a second, and the blocks are live ones
};

typedef ARRAY(struct row) row_list;

// The frames that have been opened, from the allocation site outwards.
struct opened_frame {
    uint64_t key;
    char *name;
};

typedef ARRAY(struct opened_frame) frame_path;

// Two moments of a session. Rates are for the time between them, or with no `before`, for all of
// the session.
struct span {
    const struct selection *before;
    const struct selection *now;
};

// The heap of that name, or NULL.
const struct selected_heap *rows_find_heap(const struct selection *selection, const char *name);

// A row for each heap, in the selection's order.
row_list rows_of_heaps(struct span span);

// The heap's allocation sites if the path is empty, and otherwise the callers of its last frame,
// with what they allocated through the whole path.
row_list rows_of_frames(struct span span, const struct selected_heap *heap, const frame_path *path,
                        enum column order);

void rows_free(row_list *rows);

// "1.50 MiB", "1.50 MiB/s" or "1,234".
struct units_text row_figure(const struct row *row, enum column column);

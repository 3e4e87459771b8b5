// What `heaptap top` shows: the last two profiles of a session, and where the user is in them.
//
//     profiles -> view -> layout -> screen
//                  ^ `----> plain lines
//                 keys
#pragma once

#include "daemon/analysis/totals/activity.h"
#include "daemon/analysis/verdicts/notices.h"
#include "daemon/base/units.h"
#include "daemon/top/resident_table.h"

struct refresh {
    struct profile *profile; // or NULL
    struct selection selection;
};

// A zeroed one has nothing to show yet.
struct view {
    struct refresh before, now;
    char *ending; // how the target or the session ended; NULL while it runs

    // The user's choices. Call view_rebuild() after changing the first four.
    char *heap_name; // NULL follows the largest heap
    frame_path path;
    enum column order;
    uint64_t cursor_key; // 0 follows the first row
    bool has_chosen_order;
    bool keeps_all_frames; // as in a query; it is set before the first profile
    bool shows_help;
    bool shows_resident;       // in place of the heaps
    size_t first_resident_row; // the layout keeps it within bounds

    // What follows from them.
    const struct selected_heap *heap; // NULL if there is none
    activity_list heaps;
    activity_list rows;
    struct frames frames; // of the rows
    notice_list notices;  // losses first
    size_t cursor;
    struct resident_table resident;

    // Kept by the layout.
    size_t first_row, rows_per_page;
};

// Takes the profile.
void view_show(struct view *view, struct profile *profile);

// No more profiles will come. `reason` is shown unless the profile tells how its process ended.
void view_end(struct view *view, const char *reason);

void view_rebuild(struct view *view);
void view_free(struct view *view);

struct span view_span(const struct view *view);

// "1.50 MiB", "1.50 MiB/s" or "1,234".
struct units_text view_figure(const struct activity *row, enum column column);

// The pieces that the text report and the closing summary are made of.
#pragma once

#include <stdio.h>

#include "daemon/analysis/totals/ranking.h"
#include "daemon/analysis/totals/shown_site.h"
#include "daemon/analysis/verdicts/notices.h"

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_FAINT, STYLE_HEAP, STYLE_WARNING };

struct terminal {
    FILE *stream;
    bool has_colour;
    const struct selection *selection;
    size_t width; // beyond which names are cut
};

// There is colour only if the stream is a terminal that has it, and NO_COLOR is not set. Names are
// cut only on a terminal.
struct terminal terminal_open(FILE *stream, const struct selection *selection);

// Writes escaped text.
void terminal_write(const struct terminal *terminal, enum style style, const char *text);

// Writes a faint separator and as much of the text's end as fits in `room` columns, and takes those
// that it used from `room`. It writes nothing if the text is empty or too little of it would fit.
void terminal_write_fitted(const struct terminal *terminal, enum style style, const char *separator,
                           const char *text, size_t *room);

// Ends the line with the text, and frees it.
void terminal_write_faint_line(const struct terminal *terminal, char *text);

// Frees the notices. Each stack of a finding gets a line of its own.
void terminal_write_notices(const struct terminal *terminal, notice_list notices);

// What was profiled.
void terminal_write_heading(const struct terminal *terminal);

// A heap's name and its totals, after a blank line.
void terminal_write_heap(const struct terminal *terminal, const struct selected_heap *heap,
                         bool with_footprint);

// The title of a table, such as "Top sites" + " at the peak".
void terminal_write_title(const struct terminal *terminal, const char *title, enum metric metric);

// The title of a table that has no metric, after a blank line.
void terminal_write_subheading(const struct terminal *terminal, const char *title);

// The rows that the query asks for in a table.
size_t terminal_row_limit(const struct terminal *terminal, size_t usual);

// Says how many rows were left out, if any were.
void terminal_write_more(const struct terminal *terminal, size_t count);

// The start of a table's row: share, amount and uncertainty. It is TERMINAL_FIGURES_WIDTH wide.
void terminal_write_figures(const struct terminal *terminal, const struct selected_heap *heap,
                            const struct tally *tally, const struct tally *whole);

// A last row for those that a ranking left out, if there are any.
void terminal_write_rest(const struct terminal *terminal, const struct selected_heap *heap,
                         const struct ranking *ranking, const struct tally *whole);

// The start of a row for an amount whose uncertainty is given as text.
void terminal_write_share(const struct terminal *terminal, double amount, double whole,
                          const char *uncertainty);

// A space, and then TERMINAL_UNCERTAINTY_WIDTH columns.
void terminal_write_uncertainty(const struct terminal *terminal, const struct selected_heap *heap,
                                const struct tally *tally, bool in_blocks);

// Each of these ends a row (terminal_frames.c). A frame is its function, then its file and line or
// its module. A site adds the names of callers, and a stack has a line for each.
void terminal_write_frame(const struct terminal *terminal, const struct call_tree *tree,
                          uint32_t node, size_t room);
void terminal_write_site(const struct terminal *terminal, const struct call_tree *tree,
                         uint32_t node, size_t callers);
void terminal_write_stack(const struct terminal *terminal, const struct call_tree *tree,
                          uint32_t node, size_t most_frames);

// A site within so many columns. These do not end the row.
void terminal_write_shown(const struct terminal *terminal, const struct shown_site *site,
                          size_t room);
void terminal_write_calls(const struct terminal *terminal, const struct call_tree *tree,
                          uint32_t node, size_t callers, size_t room);

enum {
    TERMINAL_PROSE_WIDTH = 100,
    TERMINAL_UNCERTAINTY_WIDTH = 11,
    TERMINAL_FIGURES_WIDTH = 36,
};

// The columns that are left after so many.
static inline size_t terminal_room(const struct terminal *terminal, size_t taken)
{
    return terminal->width > taken ? terminal->width - taken : 0;
}

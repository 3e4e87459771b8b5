// The pieces that the text report and the closing summary are made of.
#pragma once

#include <stdio.h>

#include "daemon/report/notices.h"
#include "daemon/report/ranking.h"

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_FAINT, STYLE_HEAP, STYLE_WARNING };

struct terminal {
    FILE *stream;
    bool has_colour;
    const struct selection *selection;
};

// There is colour only if the stream is a terminal that has it, and NO_COLOR is not set.
struct terminal terminal_open(FILE *stream, const struct selection *selection);

// Writes escaped text.
void terminal_write(const struct terminal *terminal, enum style style, const char *text);

// What was profiled, and the notices that concern all of it.
void terminal_write_heading(const struct terminal *terminal);

// A heap's name, its totals and its notices, after a blank line.
void terminal_write_heap(const struct terminal *terminal, const struct selected_heap *heap);

// The title of a table, such as "Top sites" + " at the peak".
void terminal_write_title(const struct terminal *terminal, const char *title, enum metric metric);

// The start of a table's row: amount, uncertainty and share. It is TERMINAL_FIGURES_WIDTH wide.
void terminal_write_figures(const struct terminal *terminal, const struct selected_heap *heap,
                            const struct tally *tally, const struct tally *whole);

void terminal_write_function(const struct terminal *terminal, enum style style,
                             const struct call_tree *tree, uint32_t node);

// A frame's file and line, or else its module, if its name does not say already.
void terminal_write_place(const struct terminal *terminal, const struct call_tree *tree,
                          uint32_t node);

enum { TERMINAL_FIGURES_WIDTH = 36 };

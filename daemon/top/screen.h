// The terminal as a canvas. All text is escaped, and clipped to the room that there is.
#pragma once

#include <stdbool.h>

enum ink { INK_PLAIN, INK_BOLD, INK_FAINT, INK_ACCENT, INK_WARNING };

// Takes over standard output. Returns the descriptor that keys come from, or -1 if this is not a
// terminal that can be drawn on. The terminal is restored even if the process exits or crashes.
int screen_open(void);
void screen_close(void);

int screen_width(void);
int screen_height(void);

// A frame is drawn between these.
void screen_begin(void);
void screen_end(void);

// Writes along one line. What is off the screen is left out.
struct pen {
    int line, column;
    bool is_reversed;
};

// A reversed line is a bar across the screen.
struct pen pen_start(int line, bool is_reversed);

void pen_write(struct pen *pen, enum ink ink, const char *text);

// Takes at most `width` columns, and ends with an ellipsis if that is too few.
void pen_write_within(struct pen *pen, enum ink ink, const char *text, int width);

// Takes `width` columns, with the text at their right.
void pen_write_right(struct pen *pen, enum ink ink, const char *text, int width);

// Goes on below where it began, as far as `last_line`.
void pen_write_wrapped(struct pen *pen, enum ink ink, const char *text, int last_line);

// An SVG page of text and flamegraph boxes, written from the top down. It has no script: pointing
// at a box shows its title.
#pragma once

#include <stdio.h>

#include "daemon/analysis/verdicts/notices.h"

enum { PICTURE_GRAPH_WIDTH = 1168, PICTURE_MOST_BOXES = 20000 };

// Narrower boxes are not worth drawing.
#define PICTURE_LEAST_SHARE (0.5 / PICTURE_GRAPH_WIDTH)

struct picture {
    FILE *stream;
    char *body;
    size_t size;
    size_t height;  // so far
    uint32_t depth; // the rows of the graph that is being drawn
};

struct picture_box {
    uint32_t depth;
    double left, width; // as shares of the graph's width
    const char *label;
    uint32_t colour; // 0xRRGGBB
};

// These return 0 or a negative errno. Closing writes the page to `stream`.
int picture_open(struct picture *picture, const char *title);
int picture_close(struct picture *picture, FILE *stream);

// Each of these frees its text.
void picture_write_heading(struct picture *picture, char *text);
void picture_write_note(struct picture *picture, char *text);

void picture_write_notices(struct picture *picture, const notice_list *notices);

// Between these two calls, write the box's title to the picture's stream, escaped as markup.
void picture_begin_box(const struct picture *picture);
void picture_end_box(struct picture *picture, const struct picture_box *box);

// Moves down past the boxes.
void picture_end_graph(struct picture *picture);

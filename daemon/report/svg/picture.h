// An SVG page of text and flamegraph boxes, written from the top down. It has no script: pointing
// at a box shows its title.
#pragma once

#include "daemon/analysis/verdicts/notices.h"
#include "daemon/base/memory.h"

enum { PICTURE_GRAPH_WIDTH = 1168, PICTURE_MOST_BOXES = 20000 };

// Narrower boxes are not worth drawing.
#define PICTURE_LEAST_SHARE (0.5 / PICTURE_GRAPH_WIDTH)

struct picture {
    struct memory_stream body;
    size_t height;  // so far
    uint32_t depth; // the rows of the graph that is being drawn
};

struct picture_box {
    uint32_t depth;
    double left, width; // as shares of the graph's width
    const char *label;
    uint32_t colour; // 0xRRGGBB

    // These make its title.
    const char *name;
    char *figures;
    bool is_inlined;
};

// The picture must not move until it is closed, which writes the page to `stream`.
void picture_open(struct picture *picture, const char *title);
void picture_close(struct picture *picture, FILE *stream);

// Each of these frees what it writes.
void picture_write_heading(struct picture *picture, char *text);
void picture_write_note(struct picture *picture, char *text);
void picture_write_notices(struct picture *picture, notice_list notices);

// Frees the box's figures.
void picture_write_box(struct picture *picture, struct picture_box box);

// Moves down past the boxes.
void picture_end_graph(struct picture *picture);

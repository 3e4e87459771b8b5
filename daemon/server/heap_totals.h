// The heaps that are being profiled now, from the running totals on the event loop. It copies no
// profile, and is good until the loop next runs.
#pragma once

#include "daemon/server/server.h"

enum heap_figure {
    FIGURE_LIVE,
    FIGURE_PEAK,
    FIGURE_ALLOCATED,
    FIGURE_LOST_SAMPLES,
    FIGURE_LOST_BYTES,
    FIGURE_LOST_FREES,
    FIGURE_COUNT,
};

// The heaps of one name in one process.
struct heap_totals {
    const char *name; // of the process
    const char *heap;
    pid_t pid;
    double figures[FIGURE_COUNT]; // NAN where the heap has no such figure
};

typedef ARRAY(struct heap_totals) heap_totals_list;

// In order of name, heap and pid. The caller frees the array.
heap_totals_list heap_totals_read(const struct server *server);

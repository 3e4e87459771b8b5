// A site as people are shown it: a line of code, what it called, and its nearest callers. It needs
// no tree once it is made.
#pragma once

#include "daemon/analysis/totals/call_tree.h"

enum { SHOWN_CALLERS = 2 };

struct shown_frame {
    char *name, *short_name;
    const char *file, *module; // the profile's strings, which may be empty
    uint32_t line;             // or 0
};

struct shown_site {
    struct shown_frame frames[1 + SHOWN_CALLERS]; // the innermost first
    size_t count;
    char *via; // the library or wrapper that its blocks came through; it may be empty
};

typedef ARRAY(struct shown_site) shown_sites;

// With up to so many callers.
struct shown_site shown_site_make(const struct call_tree *tree, uint32_t node, size_t callers);
void shown_site_free(struct shown_site *site);

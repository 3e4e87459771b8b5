// The calls that the compiler inlined, by a module's DWARF. No hook sees those.
#pragma once

#include "daemon/symbols/unit_set.h"

// The names are as dwarf_frames_symbol() gives them.
struct inlined_call {
    const char *callee;
    const char *caller; // the function whose code holds it
};

// A zeroed one is empty. It lasts no longer than the units that it was read from.
struct inlining {
    ARRAY(struct inlined_call) calls;
    ARRAY(const void *) read_units;
};

void inlining_add_unit(struct inlining *inlining, struct unit_set *units, struct unit *unit);

// Adds the module's units. Of a large module it reads only the first, so as to take about a second.
void inlining_add_module(struct inlining *inlining, struct unit_set *units);

void inlining_free(struct inlining *inlining);

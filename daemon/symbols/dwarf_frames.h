// The frames that DWARF gives an address: the function, and the calls inlined into it.
#pragma once

#include "daemon/symbols/unit_set.h"

enum { MOST_FRAMES = 256 };

// Any of the strings may be NULL.
struct source_frame {
    const char *symbol; // the linkage name, or else the plain name
    char *function;     // qualified by its scopes, unless `symbol` is mangled and says it all
    char *file;
    uint32_t line;
};

// Writes up to MOST_FRAMES frames, outermost first, and returns how many. The caller frees their
// `function` and `file`.
size_t dwarf_frames_find(struct unit_set *units, uint64_t address, struct source_frame *frames);

// The `symbol` of a function's DIE, or of an inlined call's; or NULL.
const char *dwarf_frames_symbol(struct unit_set *units, const Dwarf_Die *die);

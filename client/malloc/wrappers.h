// Wrappers for an allocator's entry points, apart from what the shim exports. They are put in place
// by redirection or by hooks.
#pragma once

#include "client/base/system.h"
#include "common/survey.h"

// Every entry point takes at most five integers or pointers and returns at most one. They all
// travel in registers, so one type can forward any of them.
typedef uintptr_t wrapped_function(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e);

struct wrapper {
    wrapped_function *function;
    wrapped_function **original; // what `function` calls; NULL until it is found
};

// One for each of ENTRY_POINTS.
extern HIDDEN const struct wrapper WRAPPERS[];

// For an allocator's own calls to the malloc family, as from its new. They count nothing.
extern HIDDEN const struct inner_wrapper {
    const char *name; // NULL in the last
    struct wrapper wrapper;
} INNER_WRAPPERS[];

// Makes even an unsampled malloc() set `forwarding`.
void wrappers_guard_next_malloc(void);

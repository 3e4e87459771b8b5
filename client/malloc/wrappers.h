// Wrappers for the entry points that the shim does not export. allocator.c puts them in place.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "client/base/system.h"

// Every entry point takes at most five integers or pointers and returns at most one. They all
// travel in registers, so one type can forward any of them.
typedef uintptr_t entry_point(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e);

enum role {
    ROLE_ALLOCATES,
    ROLE_RELEASES, // frees or resizes a block
    ROLE_INNER,    // for the allocator's own calls to the malloc family, which must not count
};

struct wrapper {
    const char *name;
    enum role role;
    entry_point *function;
    entry_point **original; // what `function` calls; NULL until it is found
};

// The first few are standard C, which any library may define.
enum { STANDARD_WRAPPER_COUNT = 2 };
extern HIDDEN const struct wrapper WRAPPERS[];
extern HIDDEN const size_t WRAPPER_COUNT;

// Makes even an unsampled malloc() set `forwarding`.
void wrappers_guard_next_malloc(void);

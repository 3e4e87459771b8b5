// Points the allocator's own entry points at our wrappers, without exporting their names. An
// export would take calls from a plugin's own operator new, and would tell a program that tests a
// weak mallocx that it has jemalloc. docs/malloc-shim.md says what is covered.
#pragma once

#include <stdbool.h>

// Call it once, after shim_prepare() and before the program runs. It changes nothing
// unless it can change everything, and returns false if an allocator is left unseen.
bool allocator_redirect(void);

// Whether the shim's exports lead straight to an allocator that never calls glibc's.
bool allocator_stands_in_for_glibc(void);

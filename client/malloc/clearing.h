// Clears glibc's blocks as they are handed out, so that a search for leaks meets no stale pointer
// in them. To clear them as they are freed would touch pages that the program is done with.
#pragma once

#include <stdbool.h>

// Call it while the process has one thread. False if the allocator is not glibc's.
bool clearing_start(void);

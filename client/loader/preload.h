// For a module that is preloaded, and so finds itself in any process: one with another C library,
// an older glibc, a sanitizer that has yet to start, or libraries that wrap the functions it calls.
//
// Such a module is linked so that all of its imports are weak and have no version. Nothing here
// calls one of them, takes a lock or allocates. It is for start-up, when there is one thread.
#pragma once

#include "common/record.h"

// Binds this module's calls straight to glibc, past any wrapper, and says what keeps it from
// working in this process, if anything. Call it before any other code of the module.
enum obstacle preload_prepare(void);

// Whether the module was loaded into a running process instead, by the command's stub. The stub
// holds the loader's locks, so the functions here are safe until it lets go.
bool preload_is_attached(void);

// The definition that the program would have used without this module's, or NULL.
void *preload_find_next(const char *name);

// glibc's own definition, or NULL.
void *preload_find_in_glibc(const char *name);

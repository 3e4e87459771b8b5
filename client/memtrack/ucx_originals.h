// Finds the functions of libucs that the preload stands in front of. libucs may arrive by dlopen(),
// out of the global scope, and may be unloaded and come back at another address.
#pragma once

enum ucx_function {
    UCX_MALLOC,
    UCX_CALLOC,
    UCX_REALLOC,
    UCX_POSIX_MEMALIGN,
    UCX_STRDUP,
    UCX_STRNDUP,
    UCX_FREE,
    UCX_MMAP,
    UCX_MUNMAP,
    UCX_ALLOCATED,
    UCX_RELEASING,
    UCX_INIT,
    UCX_CLEANUP,
    UCX_FUNCTIONS,
};

// What the code at `caller` would have reached without the preload. It is never NULL: a program
// with no libucs, which found our symbol by probing for it, gets a plain allocator.
void *ucx_original(enum ucx_function function, const void *caller);

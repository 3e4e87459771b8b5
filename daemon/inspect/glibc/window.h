// A copy of the pages around the last address that was asked for. It grows while reading moves
// steadily forward, and is one page after a jump, so large blocks are stepped over and not copied.
#pragma once

#include "daemon/inspect/space.h"

struct window {
    struct space *space;
    uint64_t start, size;
    uint64_t loads; // how often it has read the process
    uint8_t *bytes;
};

struct window window_open(struct space *space);
void window_close(struct window *window);

// Makes the next request read the process again.
static inline void window_forget(struct window *window)
{
    window->size = 0;
}

// Each returns the bytes, which last until the window next moves, or NULL. The address is a
// multiple of 8 and the size is at most 4 KiB. The first never moves the window, and the second
// always does.
static inline const void *window_peek(const struct window *window, uint64_t address, size_t size)
{
    uint64_t offset = address - window->start;

    return offset < window->size && size <= window->size - offset ? window->bytes + offset : NULL;
}

const void *window_load(struct window *window, uint64_t address, size_t size);

static inline const void *window_at(struct window *window, uint64_t address, size_t size)
{
    const void *bytes = window_peek(window, address, size);

    return bytes ? bytes : window_load(window, address, size);
}

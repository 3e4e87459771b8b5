#include "daemon/inspect/glibc/window.h"

#include <sys/param.h>

#include "daemon/base/memory.h"
#include "daemon/inspect/glibc/layout.h"

// No page is smaller than the first. The second stays in the processor's cache.
enum { STEP = 4096, MOST_BYTES = 64 << 10 };

struct window window_open(struct space *space)
{
    return (struct window){.space = space, .bytes = memory_resize(NULL, MOST_BYTES, 1)};
}

void window_close(struct window *window)
{
    free(window->bytes);
}

const void *window_load(struct window *window, uint64_t address, size_t size)
{
    if (address > UINT64_MAX - MOST_BYTES)
        return NULL;

    uint64_t start = align_down(address, STEP), needed = align_up(address + size, STEP) - start;
    bool is_steady = start > window->start && start <= window->start + window->size;
    uint64_t wanted = MAX(needed, is_steady ? MIN(2 * window->size, MOST_BYTES) : 0);
    uint64_t resident = space_next_absent(window->space, start, start + wanted) - start;
    if (resident < needed)
        return NULL;

    // What lies ahead may have been unmapped since.
    window->loads++;
    window->start = start;
    window->size = space_read(window->space, start, window->bytes, resident) ? resident
                   : space_read(window->space, start, window->bytes, needed) ? needed
                                                                             : 0;
    return window_peek(window, address, size);
}

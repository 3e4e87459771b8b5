// Finds malloc's arenas by their shape, with no symbols.
#pragma once

#include "daemon/inspect/glibc/layout.h"
#include "daemon/inspect/space.h"

struct arena {
    uint64_t address;
    uint64_t tail; // the address of its `struct arena_tail`
    uint64_t top;  // as it was when the arena was found
    bool is_main;

    // Of a main arena; all 0 until it has taken memory from the system.
    uint64_t sbrk_base, system_bytes;
    uint64_t mapped_bytes; // in the mmapped chunks of all its library's arenas
    bool is_scattered; // it could not have the break, and went on in mappings that nothing lists
};

typedef ARRAY(struct arena) arena_list;

static inline bool arena_has_fastbins(const struct arena *arena)
{
    return arena->tail - arena->address == TOP_AFTER_FASTBINS;
}

static inline uint64_t arena_end(const struct arena *arena)
{
    return arena->tail + sizeof(struct arena_tail);
}

// False unless a thread's arena lies at that address.
bool arena_read(struct space *space, uint64_t address, struct arena *arena);

// Appends the main arenas to the threads' ones. There is one for each copy of the C library.
void arenas_find_main(struct space *space, arena_list *arenas);

// The stretches of a process's memory that hold malloc's chunks.
#pragma once

#include "daemon/inspect/glibc/arenas.h"

enum heap_kind {
    HEAP_OF_BREAK,  // the main arena's; others who call sbrk() leave gaps in it
    HEAP_OF_THREAD, // one of those of another arena
    HEAP_SCATTERED, // memory with no known owner, in which a scattered main arena may have pieces
    HEAP_MAPPED,    // one mmapped chunk
};

struct heap {
    struct range range;
    uint64_t first; // its first chunk
    uint64_t end;   // of its last; for an mmapped chunk, of its usable bytes
    enum heap_kind kind;
    uint32_t arena; // an index
};

typedef ARRAY(struct heap) heap_list;

struct heaps {
    struct space *space;
    uint64_t page_size;
    arena_list arenas;
    heap_list list; // in order, and apart
};

// False, with nothing to free, if the process has no main arena or no memory from malloc. `taken`
// is not searched, but a heap that an arena vouches for is found even there.
bool heaps_find(struct heaps *heaps, struct space *space, const range_list *taken);
void heaps_free(struct heaps *heaps);

// Whether a chunk of some arena could lie at an address.
bool heaps_may_hold(const struct heaps *heaps, uint64_t address);

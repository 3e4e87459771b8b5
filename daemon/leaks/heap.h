// Finds a frozen process's live blocks, and the memory that is its allocators' and so is no root.
//
// glibc's blocks come from a walk. Another allocator's are known only from a complete list.
#pragma once

#include "daemon/leaks/block_map.h"
#include "daemon/leaks/scan.h"

struct frozen_heap {
    struct block_map map;

    // Each is tidy.
    range_list allocators; // with `unwalked` and `listed`
    range_list unwalked;   // parts of glibc's heap that may hold blocks which the map lacks
    range_list listed;     // what the other allocator has mapped

    bool has_other_allocator;
};

// Whether a process that is still running seems to have listed blocks that no walk will find.
bool frozen_heap_needs_list(const struct scan *scan);

// `scan` must have its own memory and its mappings in order. It may reorder the blocks.
void frozen_heap_find(struct frozen_heap *heap, struct space *space, struct scan *scan);
void frozen_heap_free(struct frozen_heap *heap);

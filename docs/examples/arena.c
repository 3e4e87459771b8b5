#include "arena.h"

#include <heaptap/heap_profile.h>
#include <stdlib.h>

// Only sampled blocks need their frees reported. They are chained together, so that a reset
// costs nothing while nobody is profiling.
struct arena_block {
    struct arena_block *older_sampled;
    max_align_t data[];
};

void arena_init(struct arena *arena, const char *name)
{
    arena->heap = AHeapProfile_registerHeap(AHeapInfo_create(name));
    arena->used = 0;
    arena->newest_sampled = NULL;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    const size_t unit = sizeof(struct arena_block);
    size_t footprint = unit + (size + unit - 1) / unit * unit;
    if (size > ARENA_CAPACITY || footprint > ARENA_CAPACITY - arena->used)
        abort();

    struct arena_block *block = (struct arena_block *)(arena->memory + arena->used);
    arena->used += footprint;

    if (AHeapProfile_reportAllocation(arena->heap, (uintptr_t)block, size)) {
        block->older_sampled = arena->newest_sampled;
        arena->newest_sampled = block;
    }
    return block->data;
}

void arena_reset(struct arena *arena)
{
    for (struct arena_block *block = arena->newest_sampled; block; block = block->older_sampled)
        AHeapProfile_reportFree(arena->heap, (uintptr_t)block);

    arena->newest_sampled = NULL;
    arena->used = 0;
}

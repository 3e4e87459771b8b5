#include "client/malloc/clearing.h"

#include "client/malloc/shim.h"

enum { CHUNK_FLAGS = 7, CHUNK_IS_MAPPED = 2, TAG_SHIFT = 56 };

static struct next_functions original;

// In words. A mapped chunk starts out clear, and a tagged one's header cannot be read.
static size_t clearable_length(const void *block)
{
    if (!block || (uintptr_t)block >> TAG_SHIFT)
        return 0;

    size_t header = ((const size_t *)block)[-1];
    return header & CHUNK_IS_MAPPED ? 0 : (header & ~(size_t)CHUNK_FLAGS) / sizeof header - 1;
}

// A page that is only read does not become resident.
static void *clear_from(size_t first, void *block)
{
    volatile size_t *words = block;

    for (size_t i = first, length = clearable_length(block); i < length; i++)
        if (words[i])
            words[i] = 0;
    return block;
}

static void *cleared_malloc(size_t size)
{
    return clear_from(0, original.malloc(size));
}

// The program may have used all of the old block, and not just what it asked for.
static void *cleared_realloc(void *block, size_t size)
{
    size_t old_length = clearable_length(block);
    size_t kept = (size + sizeof size - 1) / sizeof size;

    if (!block || (old_length && old_length < kept))
        kept = old_length;
    return clear_from(kept, original.realloc(block, size));
}

static void *cleared_memalign(size_t alignment, size_t size)
{
    return clear_from(0, original.memalign(alignment, size));
}

static void *cleared_aligned_alloc(size_t alignment, size_t size)
{
    return clear_from(0, original.aligned_alloc(alignment, size));
}

static int cleared_posix_memalign(void **block, size_t alignment, size_t size)
{
    int error = original.posix_memalign(block, alignment, size);

    if (error == 0)
        clear_from(0, *block);
    return error;
}

static void *cleared_valloc(size_t size)
{
    return clear_from(0, original.valloc(size));
}

static void *cleared_pvalloc(size_t size)
{
    return clear_from(0, original.pvalloc(size));
}

bool clearing_start(void)
{
    if (next.may_nest)
        return false;
    original = next;
    next.malloc = cleared_malloc;
    next.realloc = cleared_realloc;
    next.memalign = cleared_memalign;
    next.aligned_alloc = cleared_aligned_alloc;
    next.posix_memalign = cleared_posix_memalign;
    next.valloc = cleared_valloc;
    next.pvalloc = cleared_pvalloc;
    return true;
}

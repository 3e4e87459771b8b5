#include "pool.h"

#include <heaptap/heap_profile.h>
#include <stdlib.h>

enum { SLOTS_PER_SLAB = 256 };

struct free_slot {
    struct free_slot *next;
};

void pool_init(struct pool *pool, const char *name, size_t slot_size)
{
    *pool = (struct pool){.slot_size = slot_size};
    pool->heap = AHeapProfile_registerHeap(AHeapInfo_create(name));
}

static void push_free_slot(struct pool *pool, struct free_slot *slot)
{
    slot->next = pool->free_slots;
    pool->free_slots = slot;
}

// Slabs are all that a profiler of malloc sees: it blames whoever happened to empty the pool.
static void pool_grow(struct pool *pool)
{
    char *slab = malloc(SLOTS_PER_SLAB * pool->slot_size);
    if (!slab)
        abort();

    for (size_t i = 0; i < SLOTS_PER_SLAB; i++)
        push_free_slot(pool, (struct free_slot *)(slab + i * pool->slot_size));
}

void *pool_take(struct pool *pool)
{
    if (!pool->free_slots)
        pool_grow(pool);

    struct free_slot *slot = pool->free_slots;
    pool->free_slots = slot->next;
    AHeapProfile_reportAllocation(pool->heap, (uintptr_t)slot, pool->slot_size);
    return slot;
}

void pool_give_back(struct pool *pool, void *slot)
{
    AHeapProfile_reportFree(pool->heap, (uintptr_t)slot);
    push_free_slot(pool, slot);
}

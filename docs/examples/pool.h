// A pool of equal slots, reported to heaptap as a heap of its own. One thread at a time.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct pool {
    uint32_t heap;
    size_t slot_size;
    struct free_slot *free_slots;
};

// `slot_size` must be a multiple of a pointer's size.
void pool_init(struct pool *pool, const char *name, size_t slot_size);

// Aborts when the system is out of memory.
void *pool_take(struct pool *pool);

void pool_give_back(struct pool *pool, void *slot);

// A bump allocator whose blocks all die together, reported to heaptap as a heap of its own.
// One thread at a time.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { ARENA_CAPACITY = 1 << 20 };

struct arena {
    uint32_t heap;
    size_t used;
    struct arena_block *newest_sampled;
    _Alignas(max_align_t) char memory[ARENA_CAPACITY];
};

void arena_init(struct arena *arena, const char *name);

// Aborts when the arena is full.
void *arena_alloc(struct arena *arena, size_t size);

// Frees every block.
void arena_reset(struct arena *arena);

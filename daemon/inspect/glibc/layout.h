// How malloc lays out its memory in 64-bit glibc, from 2.28 on. Where versions differ, the bytes
// say which it is: a static program has no version to read, and distributions backport changes.
#pragma once

#include <stdint.h>

// A chunk starts with these. The program's block follows, and runs on over the next chunk's
// `previous_size`, which means something only while the chunk before it is free.
struct chunk_header {
    uint64_t previous_size;
    uint64_t head; // the size and the flags
};

enum {
    PREVIOUS_IN_USE = 1, // which a chunk in a tcache or a fastbin still is
    IS_MMAPPED = 2,
    NON_MAIN_ARENA = 4, // set only while the chunk is in use
    CHUNK_FLAGS = 7,

    WORD = 8,
    CHUNK_ALIGNMENT = 16,
    CHUNK_HEADER = 16,
    SMALLEST_CHUNK = 32,
    FREE_CHUNK_HEADER = 48, // with its links

    FASTBINS = 10, // their heads come just before an arena's `top`
    BINS = 127,
};

static inline uint64_t chunk_size(uint64_t head)
{
    return head & ~(uint64_t)CHUNK_FLAGS;
}

// The size of the chunks in a fastbin, or in one of a tcache's small bins.
static inline uint64_t size_of_bin(unsigned bin)
{
    return SMALLEST_CHUNK + (uint64_t)bin * CHUNK_ALIGNMENT;
}

// `struct malloc_state` from `top` on. What comes before has changed, and this has not.
struct arena_tail {
    uint64_t top, last_remainder;
    struct {
        uint64_t forward, back;
    } bins[BINS];
    uint32_t bin_map[4];
    uint64_t next, next_free, attached_threads;
    uint64_t system_bytes, most_system_bytes;
};

_Static_assert(sizeof(struct arena_tail) == 2104, "glibc's struct malloc_state, less 96 bytes");

enum {
    TOP_AFTER_FASTBINS = 96, // its offset, up to 2.42
    TOP_WITHOUT_FASTBINS = 8,
    ARENA_FLAGS_OFFSET = 4,
    NONCONTIGUOUS = 2,
};

// `heap_info`, which starts each heap of a thread's arena. Since 2.35 it has 16 bytes more.
struct heap_info {
    uint64_t arena, previous, size, accessible_size;
};

// The part of `struct malloc_par` that is the same in every version.
struct parameters {
    uint64_t mapped_bytes, most_mapped_bytes;
    uint64_t sbrk_base;
    uint64_t tcache_bins, tcache_largest, tcache_fill;
};

enum { TCACHE_SMALL_BINS = 64, TCACHE_MOST_BINS = 76 };

static inline uint64_t align_down(uint64_t value, uint64_t alignment)
{
    return value & -alignment;
}

static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
    return align_down(value + alignment - 1, alignment);
}

// The size of the chunk that malloc() cuts for a block.
static inline uint64_t chunk_size_for(uint64_t block)
{
    return block + WORD < SMALLEST_CHUNK ? SMALLEST_CHUNK : align_up(block + WORD, CHUNK_ALIGNMENT);
}

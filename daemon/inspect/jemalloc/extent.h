// An extent is a run of pages: one large block, a slab of equal slots, or free memory. Its record
// is edata_t in jemalloc 5.3, and extent_t before that.
#pragma once

#include "daemon/inspect/jemalloc/base.h"

enum {
    RECORD_ALIGNMENT = 64,
    LARGEST_PAGE = 65536,
    MOST_SLOTS = LARGEST_PAGE / WORD,
    MOST_ARENAS = 4096,
    PAGES_IN_LARGE_BLOCK = 4, // at least
};

enum extent_kind {
    EXTENT_UNSETTLED, // it is between two of the others
    EXTENT_LARGE,
    EXTENT_SLAB,
    EXTENT_DECAYING, // dirty or muzzy
    EXTENT_RETAINED,
};

struct extent {
    uint64_t start, end;
    enum extent_kind kind;
    unsigned arena;
    unsigned size_class;
    bool is_of_hpa; // the huge page allocator, whose free pages have no extents

    uint64_t block; // of a large one, which starts at random in its first page

    // Of a slab.
    uint64_t slot_size, slot_count;
    uint64_t free_slots[MOST_SLOTS / 64];
};

// Reads the records of one jemalloc.
struct extent_reader {
    struct reader *reader;
    struct build build;
    unsigned page_shift; // jemalloc's, which may be above the kernel's

    // Neighbouring extents often have neighbouring records, so it reads ahead.
    uint64_t last_record;
    struct range held;
    uint64_t words[WINDOW_SIZE / WORD];
};

// Returns false if the record names no pages.
bool extent_read(struct extent_reader *records, uint64_t record, struct extent *extent);
void extent_reader_forget(struct extent_reader *records);

static inline bool slab_is_free(const struct extent *slab, uint64_t slot)
{
    return slab->free_slots[slot / 64] >> (slot % 64) & 1;
}

static inline void slab_set_free(struct extent *slab, uint64_t slot)
{
    slab->free_slots[slot / 64] |= UINT64_C(1) << (slot % 64);
}

// How many of the slots before this one are in use.
uint64_t slab_used_below(const struct extent *slab, uint64_t slot);

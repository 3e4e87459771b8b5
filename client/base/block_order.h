// An ordered index of one heap's blocks in a block table, for questions about ranges of ids. It is
// a treap whose nodes know how far their subtree reaches, so each call takes logarithmic time.
// Only the heaps that need it pay for it.
#pragma once

#include "client/base/block_table.h"

// Orders the heap from now on. The first call takes a pass over the table. False if there is no
// memory.
bool block_order_start(struct block_table *table, uint32_t heap);

// For a caller that detaches each: the next block with an id from `first` to `last`, or NO_SLOT. In
// an ordered heap it is the lowest. Otherwise the table is searched from `*cursor`, initially 0.
uint32_t block_order_next(const struct block_table *table, uint32_t heap, uint64_t first,
                          uint64_t last, uint32_t *cursor);

// The lowest block that has any of its span from `first` to `last`, or NO_SLOT. A heap that is
// not ordered has none.
uint32_t block_order_overlap(const struct block_table *table, uint32_t heap, uint64_t first,
                             uint64_t last);

// Gives a detached block of an ordered heap the ids that it covers.
static inline void block_order_set_size(struct block_table *table, uint32_t slot, uint64_t size)
{
    table->nodes[slot].span = size ? size - 1 : 0;
}

// The last id that a block covers.
static inline uint64_t block_order_last(const struct block_table *table, uint32_t slot)
{
    uint64_t last;
    return __builtin_add_overflow(table->entries[slot].id, table->nodes[slot].span, &last)
               ? UINT64_MAX
               : last;
}

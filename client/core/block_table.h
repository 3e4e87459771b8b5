// A table of blocks by heap and id. A block's index in it is its slot:
//
//     unused --take--> detached --attach--> findable --detach--> detached --release--> unused
//
// It is a chained hash table of 16 bytes a block. A heap can also be given an ordered index
// (block_order.h), and each slot can carry details of the owner's. Its owner does the locking.
#pragma once

#include "client/core/system.h"
#include "common/record.h"

#define NO_SLOT UINT32_MAX

struct block_entry {
    uint64_t id;
    uint32_t next; // in its bucket; the owner's while it is detached
    uint16_t heap;
    bool is_attached;
};

struct block_table {
    struct block_entry *entries;
    uint32_t *buckets;
    uint32_t bucket_bits;
    uint32_t capacity; // of the arrays by slot
    uint32_t taken;    // slots that were ever used
    uint32_t count;    // attached blocks
    uint32_t grow_at;
    uint32_t first_unused;

    char *details; // detail_size bytes for each slot
    uint32_t detail_size;
    bool is_inherited; // a forked child gets a copy

    struct order_node *nodes; // NULL until a heap is ordered
    uint32_t roots[HEAP_IDS];
    bool is_ordered[HEAP_IDS];
};

// False if there is no memory.
bool block_table_open(struct block_table *table, uint32_t detail_size, bool is_inherited);
void block_table_close(struct block_table *table);

// Zeroed memory that a fork treats as it does the table's, or NULL.
void *block_table_map(const struct block_table *table, size_t size);

// The memory that it has touched, in bytes.
size_t block_table_memory(const struct block_table *table);

// Returns a slot for a block, or NO_SLOT if there is no memory.
uint32_t block_table_take(struct block_table *table, uint32_t heap, uint64_t id);

// No attached block may have its heap and id.
void block_table_attach(struct block_table *table, uint32_t slot);

// These return the block's slot, or NO_SLOT if there is none.
uint32_t block_table_find(const struct block_table *table, uint32_t heap, uint64_t id);
uint32_t block_table_detach(struct block_table *table, uint32_t heap, uint64_t id);

static inline void block_table_release(struct block_table *table, uint32_t slot)
{
    table->entries[slot].next = table->first_unused;
    table->first_unused = slot;
}

static inline void *block_table_details(const struct block_table *table, uint32_t slot)
{
    return table->details + (size_t)slot * table->detail_size;
}

// A table of blocks by heap and id. A block's index in it is its slot:
//
//     unused --take--> detached --attach--> findable --detach--> detached --release--> unused
//
// It is a chained hash table of 16 bytes a block. A heap can also be given an ordered index
// (block_order.h), and each slot can carry details of the owner's. Its owner does the locking.
//
// A step may be abandoned at any instruction. The entries and the list of unused slots then still
// make sense, and block_table_repair() builds the rest again.
#pragma once

#include "client/base/pages.h"
#include "common/record.h"

#define NO_SLOT UINT32_MAX

// The bits of an id that place a 16-byte step within 16 KiB.
enum { NEAR_SHIFT = 4, NEAR_MASK = 1023 << NEAR_SHIFT };

struct block_entry {
    uint64_t id;
    uint32_t next; // in its bucket; the owner's while it is detached
    uint16_t heap;
    bool is_attached;
};

// A block's place in an ordered index.
struct order_node {
    uint32_t left, right;
    uint64_t span;  // the block's last id less its first: 0, unless set before it is attached
    uint64_t reach; // the last id of any block in this subtree
};

struct block_table {
    struct block_entry *entries;
    uint32_t *buckets;
    uint32_t bucket_bits;
    uint32_t bucket_shift; // 64 - bucket_bits
    uint32_t capacity;     // of the arrays by slot
    uint32_t taken;        // slots that were ever used
    uint32_t count;        // attached blocks
    uint32_t grow_at;
    uint32_t first_unused;
    bool is_moving; // its arrays, so that a child that is forked now cannot use them

    char *details; // detail_size bytes for each slot
    uint32_t detail_size;

    struct order_node *nodes; // NULL until a heap is ordered
    uint32_t roots[HEAP_IDS];
    bool is_ordered[HEAP_IDS];
};

// False if there is no memory.
bool block_table_open(struct block_table *table, uint32_t detail_size);
void block_table_close(struct block_table *table);

// Gives back the memory of a table in which no block is attached, and no slot is in use.
void block_table_shrink(struct block_table *table);

void block_table_repair(struct block_table *table);

// The memory that it has touched, in bytes.
size_t block_table_memory(const struct block_table *table);

// The rare steps of the functions below. Those are inline because every sample takes them.
uint32_t block_table_take_new(struct block_table *table);
void block_table_grow_buckets(struct block_table *table);
void block_order_insert(struct block_table *table, uint32_t slot);
void block_order_remove(struct block_table *table, uint32_t slot);

// Allocators hand out neighbours together, so neighbouring addresses get neighbouring buckets, and
// a large table is read as the heap is. The other bits of an id are hashed.
static inline uint32_t *block_table_bucket(const struct block_table *table, uint32_t heap,
                                           uint64_t id)
{
    uint64_t near = id & NEAR_MASK;
    uint64_t hash = (id - near + ((uint64_t)heap << NEAR_SHIFT)) * 0x9e3779b97f4a7c15;

    return &table->buckets[hash >> table->bucket_shift ^ near >> NEAR_SHIFT];
}

static inline void block_table_link(struct block_table *table, uint32_t slot, uint32_t heap,
                                    uint64_t id)
{
    uint32_t *bucket = block_table_bucket(table, heap, id);

    table->entries[slot].next = *bucket;
    *bucket = slot;
}

// Returns the link that holds the block's slot, or that holds NO_SLOT.
static inline uint32_t *block_table_find_link(const struct block_table *table, uint32_t heap,
                                              uint64_t id)
{
    uint32_t *link = block_table_bucket(table, heap, id);

    while (*link != NO_SLOT &&
           (table->entries[*link].id != id || table->entries[*link].heap != heap))
        link = &table->entries[*link].next;
    return link;
}

// Returns a slot for a block, or NO_SLOT if there is no memory.
static inline uint32_t block_table_take(struct block_table *table, uint32_t heap, uint64_t id)
{
    uint32_t slot = table->first_unused;

    if (likely(slot != NO_SLOT))
        table->first_unused = table->entries[slot].next;
    else if ((slot = block_table_take_new(table)) == NO_SLOT)
        return NO_SLOT;

    atomic_signal_fence(memory_order_seq_cst);
    table->entries[slot] = (struct block_entry){.id = id, .heap = (uint16_t)heap};
    if (unlikely(table->is_ordered[heap]))
        table->nodes[slot].span = 0;
    return slot;
}

// Attaches a block of `heap` under `id`, which no attached block of that heap may have.
static inline void block_table_attach_as(struct block_table *table, uint32_t slot, uint32_t heap,
                                         uint64_t id)
{
    table->entries[slot].id = id;
    atomic_signal_fence(memory_order_seq_cst);
    table->entries[slot].is_attached = true;
    block_table_link(table, slot, heap, id);
    if (unlikely(table->is_ordered[heap]))
        block_order_insert(table, slot);
    if (unlikely(++table->count >= table->grow_at))
        block_table_grow_buckets(table);
}

static inline void block_table_attach(struct block_table *table, uint32_t slot)
{
    block_table_attach_as(table, slot, table->entries[slot].heap, table->entries[slot].id);
}

// These two return the block's slot, or NO_SLOT if there is none.
static inline uint32_t block_table_find(const struct block_table *table, uint32_t heap, uint64_t id)
{
    return *block_table_find_link(table, heap, id);
}

static inline uint32_t block_table_detach(struct block_table *table, uint32_t heap, uint64_t id)
{
    uint32_t *link = block_table_find_link(table, heap, id);
    uint32_t slot = *link;

    if (slot == NO_SLOT)
        return NO_SLOT;
    *link = table->entries[slot].next;
    table->entries[slot].is_attached = false;
    atomic_signal_fence(memory_order_seq_cst);
    table->count--;
    if (unlikely(table->is_ordered[heap]))
        block_order_remove(table, slot);
    return slot;
}

static inline void block_table_release(struct block_table *table, uint32_t slot)
{
    table->entries[slot].next = table->first_unused;
    atomic_signal_fence(memory_order_seq_cst);
    table->first_unused = slot;
}

static inline uint64_t block_table_id(const struct block_table *table, uint32_t slot)
{
    return table->entries[slot].id;
}

static inline uint32_t block_table_heap(const struct block_table *table, uint32_t slot)
{
    return table->entries[slot].heap;
}

// For a detached block.
static inline void block_table_set_id(struct block_table *table, uint32_t slot, uint64_t id)
{
    table->entries[slot].id = id;
}

static inline void *block_table_details(const struct block_table *table, uint32_t slot)
{
    return table->details + (size_t)slot * table->detail_size;
}

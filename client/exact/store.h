// The records of the exact heaps, which the files of this folder share. Everything but the lock
// itself needs the lock. Only a fork takes another lock of ours while it is held.
#pragma once

#include <errno.h>
#include <heaptap/heaptap.h>
#include <stdatomic.h>

#include "client/base/block_order.h"
#include "client/base/lock.h"
#include "client/base/thread.h"

// An interned stack. Number 0 is the empty one.
struct kept_stack {
    const heaptap_frame *frames;
    uint32_t depth;
};

struct exact_block {
    uint64_t size;
    uint32_t counter; // the slot of its heap and tag among the counters
    uint32_t stack;
};

struct exact_heap {
    struct heaptap_options options;
    _Atomic uint32_t depth; // of the native stack that a call takes; relaxed, and read with no lock
    _Atomic bool is_checked; // likewise
    uint64_t random;
    struct heaptap_totals totals;
};

extern HIDDEN struct store {
    struct lock lock;
    bool is_open;
    uint32_t last_stack;         // the next call is often from the same place
    struct block_table blocks;   // by heap and id; the details are a `struct exact_block`
    struct block_table counters; // by heap and tag; a `struct heaptap_totals`
    struct block_table stacks;   // by hash; a `struct kept_stack`
    size_t frame_memory;
    struct exact_heap heaps[LAST_PROGRAM_HEAP + 1];
} store;

// Giving up makes a heap inexact, so this is for a holder that will never come back.
#define STORE_TIMEOUT MILLISECONDS(10000)

// The steps that every report takes are inline.
static inline bool store_acquire(void)
{
    if (unlikely(this_thread.is_in_store))
        return false;
    thread_set(&this_thread.is_in_store, true);

    // A fork handler that runs after ours may report a block.
    if (likely(this_thread.holds_store_for_fork || lock_acquire(&store.lock, STORE_TIMEOUT)))
        return true;
    thread_set(&this_thread.is_in_store, false);
    return false;
}

static inline void store_unlock(void)
{
    if (likely(!this_thread.holds_store_for_fork))
        lock_release(&store.lock);
    thread_set(&this_thread.is_in_store, false);
}

// Maps the tables. If it cannot, it unlocks and returns -ENOMEM.
int store_open(void);

// Returns 0, -EBUSY or -ENOMEM.
static inline int store_lock(void)
{
    if (!store_acquire())
        return -EBUSY;
    return likely(store.is_open) ? 0 : store_open();
}

void store_before_fork(void);
void store_after_fork(void);

static inline struct kept_stack store_stack(uint32_t number)
{
    return *(struct kept_stack *)block_table_details(&store.stacks, number);
}

uint32_t store_find_or_keep_stack(const heaptap_frame *frames, uint32_t depth);

// Returns the stack's number, or NO_SLOT if there is no memory.
static inline uint32_t store_keep_stack(const heaptap_frame *frames, uint32_t depth)
{
    struct kept_stack last = store_stack(store.last_stack);
    uint32_t same = 0;

    while (last.depth == depth && same < depth && last.frames[same] == frames[same])
        same++;
    if (depth > 0 && same == depth)
        return store.last_stack;
    return store_find_or_keep_stack(frames, depth);
}

uint32_t store_add_counter(uint32_t heap, heaptap_tag tag);

// Returns the slot of a counter, or NO_SLOT if there is no memory.
static inline uint32_t store_counter(uint32_t heap, heaptap_tag tag)
{
    uint32_t slot = block_table_find(&store.counters, heap, tag);
    return likely(slot != NO_SLOT) ? slot : store_add_counter(heap, tag);
}

static inline struct heaptap_totals *store_totals(uint32_t counter)
{
    return block_table_details(&store.counters, counter);
}

static inline struct exact_block *store_block(uint32_t slot)
{
    return block_table_details(&store.blocks, slot);
}

// Attaches a block whose details are set.
static inline void store_attach(uint32_t slot)
{
    if (unlikely(store.blocks.is_ordered[store.blocks.entries[slot].heap]))
        block_order_set_size(&store.blocks, slot, store_block(slot)->size);
    block_table_attach(&store.blocks, slot);
}

struct heaptap_block store_describe(uint32_t slot);

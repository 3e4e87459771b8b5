// The records of the exact heaps, which the files of this folder share. Everything but the lock
// itself needs the lock. Only a fork takes another lock of ours while it is held.
#pragma once

#include <heaptap/heaptap.h>
#include <stdatomic.h>

#include "client/core/block_table.h"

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

extern HIDDEN struct ledger {
    struct block_table blocks;   // by heap and id; the details are a `struct exact_block`
    struct block_table counters; // by heap and tag; a `struct heaptap_totals`
    struct block_table stacks;   // by hash; a `struct kept_stack`
    size_t frame_memory;
    struct exact_heap heaps[LAST_PROGRAM_HEAP + 1];
} ledger;

// Returns 0, -EBUSY or -ENOMEM.
int ledger_lock(void);
void ledger_unlock(void);

void ledger_before_fork(void);
void ledger_after_fork(void);

// Returns the stack's number, or NO_SLOT if there is no memory.
uint32_t ledger_keep_stack(const heaptap_frame *frames, uint32_t depth);

static inline struct kept_stack ledger_stack(uint32_t number)
{
    return *(struct kept_stack *)block_table_details(&ledger.stacks, number);
}

// Returns the slot of a counter, or NO_SLOT if there is no memory.
uint32_t ledger_counter(uint32_t heap, heaptap_tag tag);

static inline struct heaptap_totals *ledger_totals(uint32_t counter)
{
    return block_table_details(&ledger.counters, counter);
}

static inline struct exact_block *ledger_block(uint32_t slot)
{
    return block_table_details(&ledger.blocks, slot);
}

// Attaches a block whose details are set.
void ledger_attach(uint32_t slot);

struct heaptap_block ledger_describe(uint32_t slot);

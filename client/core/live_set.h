// The sampled blocks that are still live, so that only their frees leave the process.
//
// In front is a counting filter that any thread may read with no lock, and that rejects most
// other blocks in one load. Behind it is a block table, used under the session's lock, whose slots
// are the names by which the daemon knows the blocks.
#pragma once

#include <stdatomic.h>

#include "client/core/block_table.h"

// A cell is 1 plus the number of live blocks that hash to it. Any other value than FILTER_EMPTY
// means "look in the table", so a filter that has been discarded, and reads as zeros, is safe for a
// thread that is still looking at it. Filters are never unmapped.
enum { FILTER_EMPTY = 1 };

struct live_filter {
    _Atomic uint32_t mask;
    _Atomic uint8_t cells[];
};

// Released when it is replaced, acquired by live_filter_may_hold(). The cells are relaxed: whatever
// hands a block to the thread that frees it also orders the cell's update before that free.
extern HIDDEN struct live_filter *_Atomic live_filter;

static inline uint32_t live_filter_hash(uint32_t heap, uint64_t id)
{
    // Addresses need little mixing, and free() has few instructions to spend.
    if (heap == HEAP_MALLOC)
        return (uint32_t)(id * 0x61c88647 >> 32);
    return (uint32_t)(id * 0x9e3779b97f4a7c15 >> 32) + heap;
}

static inline bool live_filter_may_hold(uint32_t heap, uint64_t id)
{
    struct live_filter *filter = atomic_load_explicit(&live_filter, memory_order_acquire);
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
    // The same two loads. Compilers do not fold an atomic load into the instruction that uses it.
    uint64_t cell = live_filter_hash(heap, id);
    bool differs;
    __asm__ volatile("and (%2), %k1\n\tcmpb %3, %c4(%2,%1)"
                     : "=@ccne"(differs), "+&r"(cell)
                     : "r"(filter), "i"(FILTER_EMPTY), "i"(offsetof(struct live_filter, cells)));
    return differs;
#else
    uint32_t mask = atomic_load_explicit(&filter->mask, memory_order_relaxed);
    return atomic_load_explicit(&filter->cells[live_filter_hash(heap, id) & mask],
                                memory_order_relaxed) != FILTER_EMPTY;
#endif
}

// Makes the filter reject everything, or nothing. For a process with no open live set.
void live_filter_reject_all(void);
void live_filter_admit_all(void);

// A process has one open at a time, since there is one filter.
struct live_set {
    struct block_table table;
    uint32_t level; // the filter has 2^level cells
    uint32_t grow_at;
    uint32_t first_deferred;
};

// False if there is no memory.
bool live_set_open(struct live_set *set);
void live_set_close(struct live_set *set);

// These four are the block table's, and keep the filter in step with it.
static inline uint32_t live_set_take(struct live_set *set, uint32_t heap, uint64_t id)
{
    return block_table_take(&set->table, heap, id);
}

void live_set_attach(struct live_set *set, uint32_t slot);
uint32_t live_set_detach(struct live_set *set, uint32_t heap, uint64_t id);

static inline void live_set_release(struct live_set *set, uint32_t slot)
{
    block_table_release(&set->table, slot);
}

// Keeps a freed block's slot, as `first_deferred`, until its free can be recorded.
static inline void live_set_defer(struct live_set *set, uint32_t slot)
{
    set->table.entries[slot].next = set->first_deferred;
    set->first_deferred = slot;
}

static inline void live_set_release_deferred(struct live_set *set)
{
    uint32_t slot = set->first_deferred;
    set->first_deferred = set->table.entries[slot].next;
    live_set_release(set, slot);
}

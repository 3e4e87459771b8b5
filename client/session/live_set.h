// The sampled blocks that are still live, so that only their frees leave the process.
//
// In front is a counting filter that any thread may read with no lock, and that rejects most
// other blocks in one load. Behind it is a block table, used under the session's lock, whose slots
// are the names by which the daemon knows the blocks.
#pragma once

#include <stdatomic.h>

#include "client/base/block_table.h"

// A cell is 1 plus the number of live blocks that hash to it. Any other value than FILTER_EMPTY
// means "look in the table", so a filter that has been discarded, and reads as zeros, is safe for a
// thread that is still looking at it. Filters are never unmapped.
enum { FILTER_EMPTY = 1, FILTER_FULL = UINT8_MAX /* it has lost count, and stays */ };
enum { FIRST_FILTER_LEVEL = 16, LAST_FILTER_LEVEL = 31 };

struct live_filter {
    _Atomic uint32_t level; // it has 2^level cells
    _Atomic uint32_t mask;  // 2^level - 1
    _Atomic uint8_t cells[];
};

// Released when it is replaced, acquired by live_filter_may_hold(). The cells are relaxed: whatever
// hands a block to the thread that frees it also orders the cell's update before that free.
extern HIDDEN struct live_filter *_Atomic live_filter;

// One mapping for each level, made when it is first needed.
extern HIDDEN struct live_filter *live_filters[LAST_FILTER_LEVEL + 1];

// Called after each replacement with the new filter's level, or 0 if nothing is live. Set it before
// the core starts.
extern HIDDEN void (*live_filter_on_change)(uint32_t level);

// Addresses need little mixing, and free() has few instructions to spend. Neighbouring blocks get
// neighbouring cells, so a large filter is read as the heap is.
static inline uint64_t live_filter_address_cell(uint32_t level, uint64_t address)
{
    uint32_t product = (uint32_t)address * (UINT32_C(0x61c88647) >> level | 1);
    return (uint64_t)product << level >> 32;
}

static inline uint32_t live_filter_id_hash(uint32_t heap, uint64_t id)
{
    return (uint32_t)(id * 0x9e3779b97f4a7c15 >> 32) + heap;
}

static inline _Atomic uint8_t *live_filter_cell(struct live_filter *filter, uint32_t heap,
                                                uint64_t id)
{
    if (heap == HEAP_MALLOC)
        return &filter->cells[live_filter_address_cell(
            atomic_load_explicit(&filter->level, memory_order_relaxed), id)];
    return &filter->cells[live_filter_id_hash(heap, id) &
                          atomic_load_explicit(&filter->mask, memory_order_relaxed)];
}

static inline bool live_filter_may_hold(uint32_t heap, uint64_t id)
{
    struct live_filter *filter = atomic_load_explicit(&live_filter, memory_order_acquire);

#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
    // The same two loads. Compilers do not fold an atomic load into the instruction that uses it.
    if (heap != HEAP_MALLOC) {
        uint32_t cell = live_filter_id_hash(heap, id);
        bool differs;
        __asm__ volatile("and %c3(%2), %k1\n\tcmpb %5, %c4(%2,%q1)"
                         : "=@ccne"(differs), "+&r"(cell)
                         : "r"(filter), "i"(offsetof(struct live_filter, mask)),
                           "i"(offsetof(struct live_filter, cells)), "i"(FILTER_EMPTY));
        return differs;
    }
#endif
    return atomic_load_explicit(live_filter_cell(filter, heap, id), memory_order_relaxed) !=
           FILTER_EMPTY;
}

// Makes the filter reject everything, or nothing. For a process with no open live set.
void live_filter_reject_all(void);
void live_filter_admit_all(void);

// A process has one open at a time, since there is one filter.
struct live_set {
    struct block_table table;
    struct live_filter *filter;
    uint32_t level; // of the filter
    uint32_t grow_at;
    uint32_t first_deferred;
};

// False if there is no memory.
bool live_set_open(struct live_set *set);
// It may be zeroed, or closed already.
void live_set_close(struct live_set *set);

// For a set whose last step was left unfinished, by a thread that a fork did not copy.
void live_set_repair(struct live_set *set);

void live_set_grow_filter(struct live_set *set);

static inline void live_set_count(const struct live_set *set, uint32_t heap, uint64_t id,
                                  int change)
{
    _Atomic uint8_t *cell = live_filter_cell(set->filter, heap, id);
    uint8_t count = atomic_load_explicit(cell, memory_order_relaxed);

    if (likely(count != FILTER_FULL))
        atomic_store_explicit(cell, (uint8_t)(count + change), memory_order_relaxed);
}

// The filter spares most ids the walk along a chain, each link of which is a cache miss.
static inline bool live_set_has(const struct live_set *set, uint32_t heap, uint64_t id)
{
    return atomic_load_explicit(live_filter_cell(set->filter, heap, id), memory_order_relaxed) !=
               FILTER_EMPTY &&
           block_table_find(&set->table, heap, id) != NO_SLOT;
}

// These four are the block table's, and keep the filter in step with it.
static inline uint32_t live_set_take(struct live_set *set, uint32_t heap, uint64_t id)
{
    return block_table_take(&set->table, heap, id);
}

static inline __attribute__((always_inline)) void
live_set_attach(struct live_set *set, uint32_t slot, uint32_t heap, uint64_t id)
{
    live_set_count(set, heap, id, 1);
    block_table_attach_as(&set->table, slot, heap, id);
    if (unlikely(set->table.count >= set->grow_at))
        live_set_grow_filter(set);
}

static inline uint32_t live_set_detach(struct live_set *set, uint32_t heap, uint64_t id)
{
    uint32_t slot = block_table_detach(&set->table, heap, id);

    if (slot != NO_SLOT)
        live_set_count(set, heap, id, -1);
    return slot;
}

static inline void live_set_release(struct live_set *set, uint32_t slot)
{
    block_table_release(&set->table, slot);
}

// Keeps a freed block's slot, as `first_deferred`, until its free can be recorded.
static inline void live_set_defer(struct live_set *set, uint32_t slot)
{
    set->table.entries[slot].next = set->first_deferred;
    atomic_signal_fence(memory_order_seq_cst);
    set->first_deferred = slot;
}

static inline void live_set_release_deferred(struct live_set *set)
{
    uint32_t slot = set->first_deferred;
    set->first_deferred = set->table.entries[slot].next;
    live_set_release(set, slot);
}

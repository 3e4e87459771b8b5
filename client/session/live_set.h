// The sampled blocks that are still live, so that only their frees leave the process.
//
// In front is a counting filter that any thread may read with no lock, and that rejects most
// other blocks in one load. Behind it is a block table, used under its shard's lock, whose slots
// are the names by which the daemon knows the blocks. Each shard has a set of its own.
#pragma once

#include <heaptap/heap_profile.h>
#include <stdatomic.h>

#include "client/base/block_table.h"

// A cell is 1 plus the number of live blocks that hash to it. Any other value than FILTER_EMPTY
// means "look in the table", so a filter that has been discarded, and reads as zeros, is safe for a
// thread that is still looking at it. Filters are never unmapped.
enum { FILTER_EMPTY = 1, FILTER_FULL = UINT8_MAX /* it has lost count, and stays */ };
enum { FIRST_FILTER_LEVEL = 16, LAST_FILTER_LEVEL = 31 };

// Programs have its layout, and live_filter_id_cell(), from <heaptap/heap_profile.h>.
struct live_filter {
    _Atomic uint64_t size; // in cells: 2^level
    _Atomic uint64_t id_factor;
    _Atomic uint32_t address_factor;
    uint32_t unused;
    _Atomic uint8_t cells[];
};

// The page before each filter is the shim's.
enum { FILTER_PROLOGUE = LARGEST_PAGE };

// Each shard's filter. It is released when it is replaced, and acquired by live_filter_may_hold().
// The cells are relaxed: whatever hands a block to the thread that frees it also orders the cell's
// update before that free.
extern HIDDEN struct live_filter *_Atomic live_filter_of[MOST_SHARDS];

// One mapping for each shard and level, made when it is first needed.
extern HIDDEN struct live_filter *live_filters[MOST_SHARDS][LAST_FILTER_LEVEL + 1];

// The shard of malloc's blocks in each region of addresses. Regions that are far apart may be one.
// An entry is released after its shard's filter.
enum { REGION_SHIFT = 21, REGIONS = 4096 };
extern HIDDEN _Atomic uint8_t region_shards[REGIONS];

static inline uint32_t region_of(uint64_t address)
{
    return (uint32_t)(address >> REGION_SHIFT) % REGIONS;
}

static inline uint32_t live_filter_shard(uint32_t heap, uint64_t id)
{
    return heap == HEAP_MALLOC
               ? atomic_load_explicit(&region_shards[region_of(id)], memory_order_acquire)
               : 0;
}

// Called after each change with the level of the main shard's filter, or with 0 if nothing is live,
// or with SEVERAL_FILTERS once a region has another shard. Set it before the core starts.
enum { SEVERAL_FILTERS = 1 };
extern HIDDEN void (*live_filter_on_change)(uint32_t level);

// Addresses need little mixing, and free() has few instructions to spend. Neighbouring blocks get
// neighbouring cells, one for about 40 bytes, so the filter is read as the heap is.
static inline uint32_t live_filter_address_factor(uint32_t level)
{
    return UINT32_C(0x061c8864) >> level | 1;
}

static inline uint64_t live_filter_address_cell(uint64_t size, uint32_t factor, uint64_t address)
{
    return (uint32_t)((uint32_t)address * factor) * size >> 32;
}

// The same holds for other ids, which are mostly addresses too. In case they are counts, their low
// four bits choose among sixteen distant parts of the filter.
static inline uint64_t live_filter_id_factor(uint32_t level)
{
    return UINT64_C(0x061c8864680b583e) >> level | UINT64_C(5) << 60 | 1;
}

static inline uint64_t live_filter_id_cell(uint64_t size, uint64_t factor, uint64_t id)
{
    return (uint64_t)((unsigned __int128)(id * factor) * size >> 64);
}

static inline _Atomic uint8_t *live_filter_cell(struct live_filter *filter, uint32_t heap,
                                                uint64_t id)
{
    uint64_t size = atomic_load_explicit(&filter->size, memory_order_relaxed);

    if (heap != HEAP_MALLOC)
        return &filter->cells[live_filter_id_cell(
            size, atomic_load_explicit(&filter->id_factor, memory_order_relaxed), id)];
    return &filter->cells[live_filter_address_cell(
        size, atomic_load_explicit(&filter->address_factor, memory_order_relaxed), id)];
}

static inline bool live_filter_may_hold(uint32_t heap, uint64_t id)
{
    struct live_filter *filter =
        atomic_load_explicit(&live_filter_of[live_filter_shard(heap, id)], memory_order_acquire);

    return atomic_load_explicit(live_filter_cell(filter, heap, id), memory_order_relaxed) !=
           FILTER_EMPTY;
}

// Makes the filter reject everything, or nothing. For a process with no open live set.
void live_filter_reject_all(void);
void live_filter_admit_all(void);

// The filter that programs test inline. After the second call it admits everything, for good.
extern HIDDEN struct live_filter *_Atomic live_filter_for_programs;
void live_filter_admit_all_of_programs(void);

// Gives a region to a shard whose set is open. It must have no live blocks.
void live_filter_assign(uint32_t region, uint32_t shard);

struct live_set {
    struct live_filter *filter;
    uint32_t shard;
    uint32_t level; // of the filter
    uint32_t grow_at;
    uint32_t first_deferred;
    struct block_table table;
};

// False if there is no memory.
bool live_set_open(struct live_set *set, uint32_t shard);
// It may be zeroed, or closed already. Call live_filter_reject_all() before it.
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

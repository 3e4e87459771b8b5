#include "client/core/live_set.h"

#include <string.h>

enum {
    FIRST_LEVEL = 16,
    LAST_LEVEL = 31,
    CELLS_PER_BLOCK = 6,     // at least; at most twice as many
    FILTER_FULL = UINT8_MAX, // a cell that got here has lost count, and stays
};

static struct one_cell_filter {
    uint32_t mask;
    uint8_t cell;
} rejecting = {0, FILTER_EMPTY}, admitting;

struct live_filter *_Atomic live_filter = (struct live_filter *)&rejecting;

// One mapping for each size, kept for the life of the process.
static struct live_filter *filters[LAST_LEVEL + 1];

static void publish(void *filter)
{
    atomic_store_explicit(&live_filter, filter, memory_order_release);
}

void live_filter_reject_all(void)
{
    publish(&rejecting);
}

void live_filter_admit_all(void)
{
    publish(&admitting);
}

static size_t filter_size(uint32_t level)
{
    return sizeof(struct live_filter) + ((size_t)1 << level);
}

static void count_in_filter(const struct live_set *set, uint32_t slot, int change)
{
    const struct block_entry *entry = &set->table.entries[slot];
    uint32_t mask = (UINT32_C(1) << set->level) - 1;
    _Atomic uint8_t *cell =
        &filters[set->level]->cells[live_filter_hash(entry->heap, entry->id) & mask];
    uint8_t count = atomic_load_explicit(cell, memory_order_relaxed);

    if (count != FILTER_FULL)
        atomic_store_explicit(cell, (uint8_t)(count + change), memory_order_relaxed);
}

// Builds a filter of a new size, and then publishes it.
static bool start_level(struct live_set *set, uint32_t level)
{
    uint32_t cells = UINT32_C(1) << level;

    if (!filters[level])
        filters[level] = pages_map(filter_size(level));
    if (!filters[level])
        return false;
    atomic_store_explicit(&filters[level]->mask, cells - 1, memory_order_relaxed);
    memset((void *)filters[level]->cells, FILTER_EMPTY, cells);

    set->level = level;
    set->grow_at = level < LAST_LEVEL ? cells / CELLS_PER_BLOCK : UINT32_MAX;
    for (uint32_t slot = 0; slot < set->table.taken; slot++)
        if (set->table.entries[slot].is_attached)
            count_in_filter(set, slot, 1);
    publish(filters[level]);
    return true;
}

static void end_level(uint32_t level)
{
    pages_discard(filters[level], filter_size(level));
}

bool live_set_open(struct live_set *set)
{
    set->first_deferred = NO_SLOT;
    if (block_table_open(&set->table, 0, false) && start_level(set, FIRST_LEVEL))
        return true;
    block_table_close(&set->table);
    return false;
}

void live_set_close(struct live_set *set)
{
    live_filter_reject_all();
    end_level(set->level);
    block_table_close(&set->table);
}

static __attribute__((noinline)) void grow_filter(struct live_set *set)
{
    // Without the memory the filter is still right, only less selective.
    if (start_level(set, set->level + 1))
        end_level(set->level - 1);
    else
        set->grow_at += set->grow_at / 4;
}

void live_set_attach(struct live_set *set, uint32_t slot)
{
    count_in_filter(set, slot, 1);
    block_table_attach(&set->table, slot);
    if (unlikely(set->table.count >= set->grow_at))
        grow_filter(set);
}

uint32_t live_set_detach(struct live_set *set, uint32_t heap, uint64_t id)
{
    uint32_t slot = block_table_detach(&set->table, heap, id);

    if (slot != NO_SLOT)
        count_in_filter(set, slot, -1);
    return slot;
}

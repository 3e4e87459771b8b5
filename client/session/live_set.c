#include "client/session/live_set.h"

#include <string.h>

enum { CELLS_PER_BLOCK = 6 }; // at least; at most twice as many

static struct one_cell_filter {
    uint32_t level, mask;
    uint8_t cell;
} rejecting = {.cell = FILTER_EMPTY}, admitting;

struct live_filter *_Atomic live_filter = (struct live_filter *)&rejecting;
struct live_filter *live_filters[LAST_FILTER_LEVEL + 1];
void (*live_filter_on_change)(uint32_t level);

static void publish(void *filter, uint32_t level)
{
    atomic_store_explicit(&live_filter, filter, memory_order_release);
    if (live_filter_on_change)
        live_filter_on_change(level);
}

void live_filter_reject_all(void)
{
    publish(&rejecting, 0);
}

void live_filter_admit_all(void)
{
    publish(&admitting, 0);
}

static size_t filter_size(uint32_t level)
{
    return sizeof(struct live_filter) + ((size_t)1 << level);
}

// Builds a filter of a new size, and then publishes it.
static bool start_level(struct live_set *set, uint32_t level)
{
    uint32_t cells = UINT32_C(1) << level;

    if (!live_filters[level])
        live_filters[level] = pages_map(filter_size(level));
    if (!live_filters[level])
        return false;
    atomic_store_explicit(&live_filters[level]->mask, cells - 1, memory_order_relaxed);
    atomic_store_explicit(&live_filters[level]->level, level, memory_order_relaxed);
    memset((void *)live_filters[level]->cells, FILTER_EMPTY, cells);

    set->filter = live_filters[level];
    set->level = level;
    set->grow_at = level < LAST_FILTER_LEVEL ? cells / CELLS_PER_BLOCK : UINT32_MAX;
    for (uint32_t slot = 0; slot < set->table.taken; slot++)
        if (set->table.entries[slot].is_attached)
            live_set_count(set, set->table.entries[slot].heap, set->table.entries[slot].id, 1);
    publish(set->filter, level);
    return true;
}

static void end_level(uint32_t level)
{
    pages_discard(live_filters[level], filter_size(level));
}

bool live_set_open(struct live_set *set)
{
    set->first_deferred = NO_SLOT;
    if (block_table_open(&set->table, 0) && start_level(set, FIRST_FILTER_LEVEL))
        return true;
    block_table_close(&set->table);
    return false;
}

void live_set_close(struct live_set *set)
{
    live_filter_reject_all();
    if (set->filter)
        end_level(set->level);
    block_table_close(&set->table);
    set->filter = NULL;
}

void live_set_repair(struct live_set *set)
{
    block_table_repair(&set->table);
    start_level(set, set->level);
}

void live_set_grow_filter(struct live_set *set)
{
    struct blocked_signals signals = system_block_signals();

    // Without the memory the filter is still right, only less selective.
    if (start_level(set, set->level + 1))
        end_level(set->level - 1);
    else
        set->grow_at += set->grow_at / 4;
    system_unblock_signals(signals);
}

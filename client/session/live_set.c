#include "client/session/live_set.h"

#include <string.h>

// The fewest cells for each block; there are at most twice as many. A small filter can afford more,
// and then sends hardly any other block to the table.
enum { CELLS_PER_BLOCK = 6, CELLS_PER_BLOCK_WHILE_SMALL = 48, FIRST_LARGE_LEVEL = 20 };

static struct one_cell_filter {
    uint64_t size, id_factor;
    uint32_t address_factor, unused;
    uint8_t cell;
} rejecting = {.cell = FILTER_EMPTY}, admitting;

#define REJECTING ((struct live_filter *)&rejecting)
#define ADMITTING ((struct live_filter *)&admitting)

static_assert(offsetof(struct live_filter, cells) == HEAPTAP_FILTER_CELLS, "programs know it");

struct live_filter *_Atomic live_filter_of[MOST_SHARDS] = {REJECTING};
struct live_filter *_Atomic live_filter_for_programs = REJECTING;
struct live_filter *live_filters[MOST_SHARDS][LAST_FILTER_LEVEL + 1];
_Atomic uint8_t region_shards[REGIONS];
void (*live_filter_on_change)(uint32_t level);

static bool has_several;

static void publish_main(struct live_filter *filter, uint32_t level)
{
    struct live_filter *old = live_filter_for_programs;

    atomic_store_explicit(&live_filter_of[0], filter, memory_order_release);
    if (old != ADMITTING)
        atomic_compare_exchange_strong(&live_filter_for_programs, &old, filter);
    if (live_filter_on_change)
        live_filter_on_change(has_several ? SEVERAL_FILTERS : level);
}

void live_filter_reject_all(void)
{
    for (uint32_t region = 0; has_several && region < REGIONS; region++)
        atomic_store_explicit(&region_shards[region], 0, memory_order_relaxed);
    has_several = false;
    publish_main(REJECTING, 0);
}

void live_filter_admit_all(void)
{
    publish_main(ADMITTING, 0);
}

void live_filter_admit_all_of_programs(void)
{
    live_filter_for_programs = ADMITTING;
}

void live_filter_assign(uint32_t region, uint32_t shard)
{
    has_several = true;
    if (live_filter_on_change)
        live_filter_on_change(SEVERAL_FILTERS);
    atomic_store_explicit(&region_shards[region], (uint8_t)shard, memory_order_release);
}

static size_t filter_size(uint32_t level)
{
    return sizeof(struct live_filter) + ((size_t)1 << level);
}

static struct live_filter *filter_at(uint32_t shard, uint32_t level)
{
    if (!live_filters[shard][level]) {
        char *pages = pages_map(FILTER_PROLOGUE + filter_size(level));
        live_filters[shard][level] = pages ? (void *)(pages + FILTER_PROLOGUE) : NULL;
    }
    return live_filters[shard][level];
}

// Builds a filter of a new size, and then publishes it.
static bool start_level(struct live_set *set, uint32_t level)
{
    struct live_filter *filter = filter_at(set->shard, level);
    uint32_t cells = UINT32_C(1) << level;

    if (!filter)
        return false;
    atomic_store_explicit(&filter->size, cells, memory_order_relaxed);
    atomic_store_explicit(&filter->id_factor, live_filter_id_factor(level), memory_order_relaxed);
    atomic_store_explicit(&filter->address_factor, live_filter_address_factor(level),
                          memory_order_relaxed);
    memset((void *)filter->cells, FILTER_EMPTY, cells);

    set->filter = filter;
    set->level = level;
    set->grow_at = level < LAST_FILTER_LEVEL ? cells / CELLS_PER_BLOCK : UINT32_MAX;
    if (level < FIRST_LARGE_LEVEL)
        set->grow_at = cells / CELLS_PER_BLOCK_WHILE_SMALL;
    for (uint32_t slot = 0; slot < set->table.taken; slot++)
        if (set->table.entries[slot].is_attached)
            live_set_count(set, set->table.entries[slot].heap, set->table.entries[slot].id, 1);
    if (set->shard)
        atomic_store_explicit(&live_filter_of[set->shard], filter, memory_order_release);
    else
        publish_main(filter, level);
    return true;
}

static void end_level(const struct live_set *set, uint32_t level)
{
    pages_discard(live_filters[set->shard][level], filter_size(level));
}

bool live_set_open(struct live_set *set, uint32_t shard)
{
    set->shard = shard;
    set->first_deferred = NO_SLOT;
    if (block_table_open(&set->table, 0) && start_level(set, FIRST_FILTER_LEVEL))
        return true;
    block_table_close(&set->table);
    return false;
}

void live_set_close(struct live_set *set)
{
    if (set->filter)
        end_level(set, set->level);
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
        end_level(set, set->level - 1);
    else
        set->grow_at += set->grow_at / 4;
    system_unblock_signals(signals);
}

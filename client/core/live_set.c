#include "client/core/live_set.h"

#include <string.h>

enum {
    FIRST_LEVEL = 16,
    LAST_LEVEL = 31,
    CELLS_PER_BLOCK = 6, // at least; at most twice as many
    CELLS_PER_BUCKET_LOG = 4,
    FIRST_CAPACITY = 4096,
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

static size_t buckets_size(uint32_t level)
{
    return sizeof(uint32_t) << (level - CELLS_PER_BUCKET_LOG);
}

static uint32_t *bucket_of(const struct live_set *set, uint32_t heap, uint64_t id)
{
    uint64_t hash = (id + ((uint64_t)heap << 48)) * 0x9e3779b97f4a7c15;
    return &set->buckets[hash >> (64 - (set->level - CELLS_PER_BUCKET_LOG))];
}

static void count_in_filter(const struct live_set *set, const struct live_entry *entry, int change)
{
    uint32_t mask = (UINT32_C(1) << set->level) - 1;
    _Atomic uint8_t *cell =
        &filters[set->level]->cells[live_filter_hash(entry->heap, entry->id) & mask];
    uint8_t count = atomic_load_explicit(cell, memory_order_relaxed);

    if (count != FILTER_FULL)
        atomic_store_explicit(cell, (uint8_t)(count + change), memory_order_relaxed);
}

static void link_entry(struct live_set *set, uint32_t slot)
{
    struct live_entry *entry = &set->entries[slot];
    uint32_t *bucket = bucket_of(set, entry->heap, entry->id);

    entry->next = *bucket;
    *bucket = slot;
    count_in_filter(set, entry, 1);
}

// Gives the set an empty filter and empty buckets of a new size. The filter is not yet published.
static bool start_level(struct live_set *set, uint32_t level)
{
    if (!filters[level])
        filters[level] = pages_map(filter_size(level));
    uint32_t *buckets = filters[level] ? pages_map_unforked(buckets_size(level)) : NULL;
    if (!buckets)
        return false;

    uint32_t cells = UINT32_C(1) << level;
    atomic_store_explicit(&filters[level]->mask, cells - 1, memory_order_relaxed);
    memset((void *)filters[level]->cells, FILTER_EMPTY, cells);
    memset(buckets, 0xff, buckets_size(level));

    set->buckets = buckets;
    set->level = level;
    set->grow_at = level < LAST_LEVEL ? cells / CELLS_PER_BLOCK : UINT32_MAX;
    return true;
}

static void end_level(uint32_t *buckets, uint32_t level)
{
    pages_discard(filters[level], filter_size(level));
    pages_unmap(buckets, buckets_size(level));
}

static void grow_index(struct live_set *set)
{
    uint32_t *old_buckets = set->buckets;
    uint32_t old_level = set->level;

    // Without the memory the set is still right, only slower.
    if (!start_level(set, old_level + 1)) {
        set->grow_at += set->grow_at / 4;
        return;
    }

    for (size_t i = 0; i < buckets_size(old_level) / sizeof *old_buckets; i++) {
        for (uint32_t slot = old_buckets[i], next; slot != NO_SLOT; slot = next) {
            next = set->entries[slot].next;
            link_entry(set, slot);
        }
    }
    publish(filters[set->level]);
    end_level(old_buckets, old_level);
}

bool live_set_open(struct live_set *set)
{
    *set = (struct live_set){
        .entries = pages_map_unforked(FIRST_CAPACITY * sizeof *set->entries),
        .capacity = FIRST_CAPACITY,
        .first_unused = NO_SLOT,
        .first_deferred = NO_SLOT,
    };
    if (!set->entries || !start_level(set, FIRST_LEVEL)) {
        live_set_close(set);
        return false;
    }
    publish(filters[set->level]);
    return true;
}

void live_set_close(struct live_set *set)
{
    live_filter_reject_all();
    if (set->buckets)
        end_level(set->buckets, set->level);
    pages_unmap(set->entries, set->capacity * sizeof *set->entries);
    *set = (struct live_set){0};
}

static bool grow_entries(struct live_set *set)
{
    size_t size = set->capacity * sizeof *set->entries;
    void *entries = set->capacity < MAX_SLOTS ? pages_resize(set->entries, size, 2 * size) : NULL;

    if (!entries)
        return false;
    set->entries = entries;
    set->capacity *= 2;
    return true;
}

uint32_t live_set_take(struct live_set *set, uint32_t heap, uint64_t id)
{
    uint32_t slot = set->first_unused;

    if (slot != NO_SLOT)
        set->first_unused = set->entries[slot].next;
    else if (set->taken < set->capacity || grow_entries(set))
        slot = set->taken++;
    else
        return NO_SLOT;

    set->entries[slot] = (struct live_entry){.id = id, .heap = (uint16_t)heap};
    return slot;
}

void live_set_attach(struct live_set *set, uint32_t slot)
{
    link_entry(set, slot);
    if (unlikely(++set->count >= set->grow_at))
        grow_index(set);
}

uint32_t live_set_detach(struct live_set *set, uint32_t heap, uint64_t id)
{
    for (uint32_t *link = bucket_of(set, heap, id); *link != NO_SLOT;) {
        uint32_t slot = *link;
        struct live_entry *entry = &set->entries[slot];
        if (entry->id == id && entry->heap == heap) {
            *link = entry->next;
            count_in_filter(set, entry, -1);
            set->count--;
            return slot;
        }
        link = &entry->next;
    }
    return NO_SLOT;
}

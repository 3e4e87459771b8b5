// A visitor may report blocks, or call anything else, so it is shown a copy with no lock held.
#include "client/exact/queries.h"

#include <errno.h>

#include "client/exact/store.h"

int queries_find(uint32_t heap, uint64_t id, struct heaptap_block *block)
{
    int result = store_lock();

    if (result < 0)
        return result;
    uint32_t slot = block_table_find(&store.blocks, heap, id);
    if (slot != NO_SLOT && block)
        *block = store_describe(slot);
    store_unlock();
    return slot == NO_SLOT ? -ENOENT : 0;
}

int queries_each_block(uint32_t heap, block_visitor *visit, void *data)
{
    int result = visit ? store_lock() : -EINVAL;
    size_t count = 0;

    if (result < 0)
        return result;
    size_t size = (store.heaps[heap].totals.blocks + 1) * sizeof(struct heaptap_block);
    struct heaptap_block *copy = pages_map(size);
    for (uint32_t slot = 0; copy && slot < store.blocks.taken; slot++)
        if (store.blocks.entries[slot].is_attached && store.blocks.entries[slot].heap == heap)
            copy[count++] = store_describe(slot);
    store_unlock();

    for (size_t i = 0; i < count && visit(data, &copy[i]); i++)
        continue;
    pages_unmap(copy, size);
    return copy ? 0 : -ENOMEM;
}

int queries_totals(uint32_t heap, heaptap_tag tag, struct heaptap_totals *totals)
{
    int result = totals ? store_lock() : -EINVAL;

    if (result < 0)
        return result;
    uint32_t counter = block_table_find(&store.counters, heap, tag);
    if (tag == HEAPTAP_ALL_TAGS)
        *totals = store.heaps[heap].totals;
    else
        *totals = counter == NO_SLOT ? (struct heaptap_totals){0} : *store_totals(counter);
    store_unlock();
    return 0;
}

struct tagged_totals {
    heaptap_tag tag;
    struct heaptap_totals totals;
};

int queries_each_tag(uint32_t heap, tag_visitor *visit, void *data)
{
    int result = visit ? store_lock() : -EINVAL;
    size_t count = 0;

    if (result < 0)
        return result;
    size_t size = (store.counters.taken + 1) * sizeof(struct tagged_totals);
    struct tagged_totals *copy = pages_map(size);
    if (copy)
        copy[count++] = (struct tagged_totals){HEAPTAP_ALL_TAGS, store.heaps[heap].totals};
    for (uint32_t slot = 0; copy && slot < store.counters.taken; slot++) {
        const struct block_entry *entry = &store.counters.entries[slot];
        if (entry->is_attached && entry->heap == heap)
            copy[count++] = (struct tagged_totals){(heaptap_tag)entry->id, *store_totals(slot)};
    }
    store_unlock();

    for (size_t i = 0; i < count && visit(data, copy[i].tag, &copy[i].totals); i++)
        continue;
    pages_unmap(copy, size);
    return copy ? 0 : -ENOMEM;
}

static void lower_peaks(struct heaptap_totals *totals)
{
    totals->peak_bytes = totals->bytes;
    totals->peak_blocks = totals->blocks;
}

int queries_reset_peak(uint32_t heap)
{
    int result = store_lock();

    if (result < 0)
        return result;
    lower_peaks(&store.heaps[heap].totals);
    for (uint32_t slot = 0; slot < store.counters.taken; slot++)
        if (store.counters.entries[slot].heap == heap)
            lower_peaks(store_totals(slot));
    store_unlock();
    return 0;
}

uint64_t queries_memory(void)
{
    if (store_lock() < 0)
        return 0;
    uint64_t bytes = block_table_memory(&store.blocks) + block_table_memory(&store.counters) +
                     block_table_memory(&store.stacks) + store.frame_memory;
    store_unlock();
    return bytes;
}

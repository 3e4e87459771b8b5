#include "client/core/mappings.h"

#include "client/core/block_order.h"
#include "client/core/heaps.h"
#include "client/core/recorder.h"
#include "client/core/session.h"

bool mappings_begin(void)
{
    // libunwind maps memory for itself in the middle of a sample.
    if (this_thread.is_busy || this_thread.is_mapping ||
        !recorder_judge_weighted(HEAP_MMAP).session || !heaps_interval(HEAP_MMAP))
        return false;

    thread_set(&this_thread.is_mapping, true);
    if (lock_acquire(&session.mapping_lock, session_patience))
        return true;
    recorder_lose_free(HEAP_MMAP);
    thread_set(&this_thread.is_mapping, false);
    return false;
}

void mappings_end(void)
{
    lock_release(&session.mapping_lock);
    thread_set(&this_thread.is_mapping, false);
}

void mappings_add(uintptr_t start, size_t length, struct origin origin)
{
    if (!this_thread.suspensions)
        recorder_allocate(HEAP_MMAP, start, length, (struct verdict){true, 0, 0, session_number()},
                          origin);
}

static void keep_part(uint32_t slot, uint64_t start, uint64_t size)
{
    session.live.table.entries[slot].id = start;
    session.live.table.nodes[slot].span = size - 1;
    live_set_attach(&session.live, slot);
}

// Takes the range from `first` to `last` out of a mapping, which leaves none, one or two parts.
static void cut(uint32_t slot, uint64_t first, uint64_t last)
{
    struct live_set *live = &session.live;
    uint64_t start = live->table.entries[slot].id;
    uint64_t end = block_order_last(&live->table, slot);
    uint64_t below = first > start ? first - start : 0;
    uint64_t above = end > last ? end - last : 0;

    live_set_detach(live, HEAP_MMAP, start);
    if (!below && !above) {
        recorder_record_free(slot);
        return;
    }

    uint32_t second = below && above ? live_set_take(live, HEAP_MMAP, last + 1) : NO_SLOT;
    struct record_trim record = {record_header_for(RECORD_TRIM, sizeof record), slot,
                                 below ? below : above, second == NO_SLOT ? 0 : above, second};
    bool is_sent = channel_send(&session.channel, &record.header);
    if (!is_sent || (below && above && second == NO_SLOT))
        recorder_lose_free(HEAP_MMAP);

    keep_part(slot, below ? start : last + 1, record.size);
    if (second != NO_SLOT && is_sent)
        keep_part(second, last + 1, above);
    else if (second != NO_SLOT)
        live_set_release(live, second);
}

static uint32_t find_overlap(uint64_t first, uint64_t last)
{
    const struct block_table *table = &session.live.table;
    return table->is_ordered[HEAP_MMAP] ? block_order_overlap(table, HEAP_MMAP, first, last)
                                        : NO_SLOT;
}

void mappings_remove(uintptr_t start, size_t length)
{
    if (length == 0 || !recorder_lock(HEAP_MMAP))
        return;
    for (uint32_t slot; (slot = find_overlap(start, start + length - 1)) != NO_SLOT;)
        cut(slot, start, start + length - 1);
    session_unlock();
}

bool mappings_include(uintptr_t address)
{
    if (!recorder_lock(HEAP_MMAP))
        return false;
    bool is_included = find_overlap(address, address) != NO_SLOT;
    session_unlock();
    return is_included;
}

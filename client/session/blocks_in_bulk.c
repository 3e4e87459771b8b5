// The operations of blocks.h that arenas, collectors and mappings need.
#include <errno.h>

#include "client/base/block_order.h"
#include "client/session/blocks.h"
#include "client/session/heaps.h"
#include "client/session/state.h"

static struct block_table *const table = &MAIN_SHARD->live.table;

// Takes the lock if a session is profiling the heap.
static bool lock_heap(struct guard *guard, uint32_t heap)
{
    return heaps_interval(heap) && blocks_lock(guard, heap);
}

void blocks_retag(uint32_t heap, uint64_t id, heaptap_tag tag)
{
    struct guard guard;

    if (!live_filter_may_hold(heap, id) || !lock_heap(&guard, heap))
        return;

    struct record_retag record = {record_header_for(RECORD_RETAG, sizeof record),
                                  block_table_find(table, heap, id), tag};
    if (record.slot != NO_SLOT &&
        !(session_send_context() && channel_send(&session.channel, &record.header)))
        channel_count_lost_message();
    session_unlock(&guard);
}

static void free_if_live(uint32_t heap, uint64_t id)
{
    uint32_t slot = live_set_detach(&MAIN_SHARD->live, heap, id);

    if (slot != NO_SLOT)
        blocks_record_free(slot);
}

// The daemon knows a block by its slot, so it need not hear of this.
static void attach_as(uint32_t slot, uint32_t heap, uint64_t id)
{
    free_if_live(heap, id);
    live_set_attach(&MAIN_SHARD->live, slot, heap, id);
}

void blocks_move(uint32_t heap, uint64_t from, uint64_t to)
{
    struct guard guard;

    if (from == to || !(live_filter_may_hold(heap, from) || live_filter_may_hold(heap, to)) ||
        !lock_heap(&guard, heap))
        return;

    uint32_t slot = live_set_detach(&MAIN_SHARD->live, heap, from);
    if (slot != NO_SLOT)
        attach_as(slot, heap, to);
    else
        free_if_live(heap, to);
    session_unlock(&guard);
}

void blocks_free_range(uint32_t heap, uint64_t first, uint64_t last)
{
    struct guard guard;
    uint32_t cursor = 0;

    if (!lock_heap(&guard, heap))
        return;
    block_order_start(table, heap); // without the memory, this takes a pass over the table
    for (uint32_t slot; (slot = block_order_next(table, heap, first, last, &cursor)) != NO_SLOT;)
        free_if_live(heap, block_table_id(table, slot));
    session_unlock(&guard);
}

struct swept {
    uint64_t id;
    uint32_t slot;
    bool is_alive;
};

// All are detached before any is put back, since one may move to where another was.
static size_t detach_all(uint32_t heap, struct swept *blocks)
{
    uint32_t cursor = 0;
    size_t count = 0;

    for (uint32_t slot;
         (slot = block_order_next(table, heap, 0, UINT64_MAX, &cursor)) != NO_SLOT;) {
        blocks[count++] = (struct swept){block_table_id(table, slot), slot};
        live_set_detach(&MAIN_SHARD->live, heap, block_table_id(table, slot));
    }
    return count;
}

static void put_back(uint32_t heap, const struct swept *blocks, size_t count, uint32_t number)
{
    struct guard guard;

    if (!lock_heap(&guard, heap))
        return;
    for (size_t i = 0; i < count && number == session_number(); i++) {
        if (blocks[i].is_alive)
            attach_as(blocks[i].slot, heap, blocks[i].id);
        else
            blocks_record_free(blocks[i].slot);
    }
    session_unlock(&guard);
}

int blocks_sweep(uint32_t heap, bool (*fate)(void *data, uint64_t *id), void *data)
{
    struct guard guard;

    if (!lock_heap(&guard, heap))
        return 0;

    uint32_t number = session_number();
    size_t size = (table->count + 1) * sizeof(struct swept);
    struct swept *blocks = block_order_start(table, heap) ? pages_map(size) : NULL;
    size_t count = blocks ? detach_all(heap, blocks) : 0;
    if (!blocks)
        channel_depart(&session.channel, DEPARTURE_NO_MEMORY); // every id may now be wrong
    session_unlock(&guard);
    if (!blocks)
        return -ENOMEM;

    for (size_t i = 0; i < count; i++)
        blocks[i].is_alive = fate(data, &blocks[i].id);
    put_back(heap, blocks, count, number);
    pages_unmap(blocks, size);
    return 0;
}

static void abandon_mappings(void *unused)
{
    (void)unused;
    blocks_count_lost_free(HEAP_MMAP);
    if (lock_is_mine(&session.mapping_lock))
        lock_release(&session.mapping_lock);
    thread_set(&this_thread.is_mapping, false);
}

bool blocks_lock_mappings(struct guard *guard)
{
    guard_push(guard, abandon_mappings, NULL);
    thread_set(&this_thread.is_mapping, true);
    if (lock_acquire(&session.mapping_lock, session_timeout))
        return true;
    abandon_mappings(NULL);
    guard_pop(guard);
    return false;
}

void blocks_unlock_mappings(const struct guard *guard)
{
    lock_release(&session.mapping_lock);
    thread_set(&this_thread.is_mapping, false);
    guard_pop(guard);
}

static void keep_part(uint32_t heap, uint32_t slot, uint64_t start, uint64_t size)
{
    block_order_set_size(table, slot, size);
    live_set_attach(&MAIN_SHARD->live, slot, heap, start);
}

// Takes the range from `first` to `last` out of a mapping, which leaves none, one or two parts.
static void cut(uint32_t heap, uint32_t slot, uint64_t first, uint64_t last)
{
    struct live_set *live = &MAIN_SHARD->live;
    uint64_t start = block_table_id(table, slot);
    uint64_t end = block_order_last(table, slot);
    uint64_t below = first > start ? first - start : 0;
    uint64_t above = end > last ? end - last : 0;

    live_set_detach(live, heap, start);
    if (!below && !above) {
        blocks_record_free(slot);
        return;
    }

    uint32_t second = below && above ? live_set_take(live, heap, last + 1) : NO_SLOT;
    size_t size = heaps_interval(HEAP_UNLISTED) ? sizeof(struct record_located_trim)
                                                : sizeof(struct record_trim);
    struct record_located_trim record = {
        {record_header_for(RECORD_TRIM, size), slot, below ? below : above,
         second == NO_SLOT ? 0 : above, second},
        below ? start : last + 1,
        last + 1,
    };
    bool is_sent = channel_send(&session.channel, &record.trim.header);
    if (!is_sent || (below && above && second == NO_SLOT))
        blocks_count_lost_free(heap);

    keep_part(heap, slot, record.address, record.trim.size);
    if (second != NO_SLOT && is_sent)
        keep_part(heap, second, record.second_address, above);
    else if (second != NO_SLOT)
        live_set_release(live, second);
}

static uint32_t heap_that_counts_losses(void)
{
    return heaps_interval(HEAP_MMAP) ? HEAP_MMAP : HEAP_UNLISTED;
}

void blocks_unmap(uintptr_t start, size_t length)
{
    struct guard guard;
    uint64_t last = start + length - 1;

    if (length == 0 || last < start || !blocks_lock(&guard, heap_that_counts_losses()))
        return;
    for (uint32_t heap = HEAP_MMAP; heap <= HEAP_UNLISTED; heap++)
        for (uint32_t slot; (slot = block_order_overlap(table, heap, start, last)) != NO_SLOT;)
            cut(heap, slot, start, last);
    session_unlock(&guard);
}

bool blocks_is_mapped(uintptr_t address)
{
    struct guard guard;

    if (!heaps_interval(HEAP_MMAP) || !blocks_lock(&guard, HEAP_MMAP))
        return false;
    bool is_mapped = block_order_overlap(table, HEAP_MMAP, address, address) != NO_SLOT;
    session_unlock(&guard);
    return is_mapped;
}

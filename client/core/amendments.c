#include "client/core/amendments.h"

#include <errno.h>

#include "client/core/block_order.h"
#include "client/core/heaps.h"
#include "client/core/recorder.h"
#include "client/core/session.h"
#include "common/text.h"

// Takes the lock if a session is profiling the heap.
static bool lock_heap(uint32_t heap)
{
    if (!heaps_interval(heap) || !recorder_lock(heap))
        return false;
    if (session_number())
        return true;
    session_unlock();
    return false;
}

void amendments_retag(uint32_t heap, uint64_t id, heaptap_tag tag)
{
    if (!live_filter_may_hold(heap, id) || !lock_heap(heap))
        return;

    struct record_retag record = {record_header_for(RECORD_RETAG, sizeof record),
                                  block_table_find(&session.live.table, heap, id), tag};
    if (record.slot != NO_SLOT &&
        !(session_send_context() && channel_send(&session.channel, &record.header)))
        channel_count_lost_message();
    session_unlock();
}

static void free_if_live(uint32_t heap, uint64_t id)
{
    uint32_t slot = live_set_detach(&session.live, heap, id);

    if (slot != NO_SLOT)
        recorder_record_free(slot);
}

// The daemon knows a block by its slot, so it need not hear of this.
static void attach_as(uint32_t slot, uint32_t heap, uint64_t id)
{
    free_if_live(heap, id);
    session.live.table.entries[slot].id = id;
    live_set_attach(&session.live, slot);
}

void amendments_move(uint32_t heap, uint64_t from, uint64_t to)
{
    if (from == to || !(live_filter_may_hold(heap, from) || live_filter_may_hold(heap, to)) ||
        !lock_heap(heap))
        return;

    uint32_t slot = live_set_detach(&session.live, heap, from);
    if (slot != NO_SLOT)
        attach_as(slot, heap, to);
    else
        free_if_live(heap, to);
    session_unlock();
}

void amendments_free_range(uint32_t heap, uint64_t first, uint64_t last)
{
    struct block_table *table = &session.live.table;

    if (!lock_heap(heap))
        return;
    if (block_order_start(table, heap)) {
        for (uint32_t slot; (slot = block_order_first(table, heap, first, last)) != NO_SLOT;)
            free_if_live(heap, table->entries[slot].id);
    } else {
        for (uint32_t slot = 0; slot < table->taken; slot++) {
            struct block_entry entry = table->entries[slot];
            if (entry.is_attached && entry.heap == heap && entry.id >= first && entry.id <= last)
                free_if_live(heap, entry.id);
        }
    }
    session_unlock();
}

struct swept {
    uint64_t id;
    uint32_t slot;
    bool is_alive;
};

// All are detached before any is put back, since one may move to where another was.
static size_t detach_all(uint32_t heap, struct swept *blocks)
{
    const struct block_table *table = &session.live.table;
    size_t count = 0;

    for (uint32_t slot; (slot = block_order_first(table, heap, 0, UINT64_MAX)) != NO_SLOT;) {
        blocks[count++] = (struct swept){table->entries[slot].id, slot};
        live_set_detach(&session.live, heap, table->entries[slot].id);
    }
    return count;
}

static void put_back(uint32_t heap, const struct swept *blocks, size_t count, uint64_t number)
{
    if (!lock_heap(heap))
        return;
    for (size_t i = 0; i < count && number == session_number(); i++) {
        if (blocks[i].is_alive)
            attach_as(blocks[i].slot, heap, blocks[i].id);
        else
            recorder_record_free(blocks[i].slot);
    }
    session_unlock();
}

int amendments_sweep(uint32_t heap, bool (*fate)(void *data, uint64_t *id), void *data)
{
    if (!lock_heap(heap))
        return 0;

    uint64_t number = session_number();
    size_t size = (session.live.table.count + 1) * sizeof(struct swept);
    struct swept *blocks = block_order_start(&session.live.table, heap) ? pages_map(size) : NULL;
    size_t count = blocks ? detach_all(heap, blocks) : 0;
    if (!blocks)
        channel_depart(&session.channel, DEPARTURE_NO_MEMORY); // every id may now be wrong
    session_unlock();
    if (!blocks)
        return -ENOMEM;

    for (size_t i = 0; i < count; i++)
        blocks[i].is_alive = fate(data, &blocks[i].id);
    put_back(heap, blocks, count, number);
    pages_unmap(blocks, size);
    return 0;
}

bool amendments_snapshot(const char *name)
{
    struct record_snapshot record = {record_header_for(RECORD_SNAPSHOT, sizeof record)};

    text_add(&TEXT_IN(record.name), name && *name ? name : "snapshot");
    return recorder_send(0, &record.header);
}

#include "client/exact/ledger.h"

#include <string.h>

#include "client/core/block_order.h"

enum { FRAME_CHUNK_SIZE = 256 << 10 };

struct ledger ledger;

static char *frame_room; // for kept stacks, which never move
static size_t frame_room_size;

int ledger_open(void)
{
    ledger.is_open = block_table_open(&ledger.blocks, sizeof(struct exact_block), true) &&
                     block_table_open(&ledger.counters, sizeof(struct heaptap_totals), true) &&
                     block_table_open(&ledger.stacks, sizeof(struct kept_stack), true);
    if (ledger.is_open) {
        block_table_take(&ledger.stacks, 0, 0); // the empty stack
        return 0;
    }
    block_table_close(&ledger.blocks);
    block_table_close(&ledger.counters);
    ledger_unlock();
    return -ENOMEM;
}

void ledger_before_fork(void)
{
    if (ledger_acquire()) {
        this_thread.holds_ledger_for_fork = true;
        thread_set(&this_thread.is_in_ledger, false);
    }
}

void ledger_after_fork(void)
{
    if (this_thread.holds_ledger_for_fork) {
        thread_set(&this_thread.is_in_ledger, true);
        this_thread.holds_ledger_for_fork = false;
        ledger_unlock();
    }
}

static const heaptap_frame *copy_frames(const heaptap_frame *frames, size_t size)
{
    if (size > frame_room_size) {
        frame_room = pages_map(FRAME_CHUNK_SIZE);
        frame_room_size = frame_room ? FRAME_CHUNK_SIZE : 0;
    }
    if (!frame_room)
        return NULL;

    const heaptap_frame *copy = memcpy(frame_room, frames, size);
    frame_room += size;
    frame_room_size -= size;
    ledger.frame_memory += size;
    return copy;
}

uint32_t ledger_find_or_keep_stack(const heaptap_frame *frames, uint32_t depth)
{
    size_t size = depth * sizeof *frames;
    uint64_t hash = depth;
    uint32_t slot;

    if (depth == 0)
        return 0;
    for (uint32_t i = 0; i < depth; i++)
        hash = (hash ^ frames[i] ^ hash >> 29) * 0x9e3779b97f4a7c15;

    // Stacks with one hash take the ids that follow it.
    for (; (slot = block_table_find(&ledger.stacks, 0, hash)) != NO_SLOT; hash++)
        if (ledger_stack(slot).depth == depth &&
            memcmp(ledger_stack(slot).frames, frames, size) == 0)
            return ledger.last_stack = slot;

    const heaptap_frame *copy = copy_frames(frames, size);
    slot = copy ? block_table_take(&ledger.stacks, 0, hash) : NO_SLOT;
    if (slot != NO_SLOT) {
        *(struct kept_stack *)block_table_details(&ledger.stacks, slot) =
            (struct kept_stack){copy, depth};
        block_table_attach(&ledger.stacks, slot);
    }
    return slot;
}

uint32_t ledger_add_counter(uint32_t heap, heaptap_tag tag)
{
    uint32_t slot = block_table_take(&ledger.counters, heap, tag);

    if (slot != NO_SLOT)
        block_table_attach(&ledger.counters, slot);
    return slot;
}

struct heaptap_block ledger_describe(uint32_t slot)
{
    const struct exact_block *block = ledger_block(slot);
    struct kept_stack stack = ledger_stack(block->stack);

    return (struct heaptap_block){
        .id = ledger.blocks.entries[slot].id,
        .size = block->size,
        .tag = (heaptap_tag)ledger.counters.entries[block->counter].id,
        .frame_count = stack.depth,
        .frames = stack.frames,
    };
}

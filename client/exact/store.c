#include "client/exact/store.h"

#include <string.h>

#include "client/base/block_order.h"

enum { FRAME_CHUNK_SIZE = 256 << 10 };

struct store store;

static char *frame_room; // for kept stacks, which never move
static size_t frame_room_size;

int store_open(void)
{
    store.is_open = block_table_open(&store.blocks, sizeof(struct exact_block)) &&
                    block_table_open(&store.counters, sizeof(struct heaptap_totals)) &&
                    block_table_open(&store.stacks, sizeof(struct kept_stack));
    if (store.is_open) {
        block_table_take(&store.stacks, 0, 0); // the empty stack
        return 0;
    }
    block_table_close(&store.blocks);
    block_table_close(&store.counters);
    store_unlock();
    return -ENOMEM;
}

void store_before_fork(void)
{
    if (store_acquire()) {
        this_thread.holds_store_for_fork = true;
        thread_set(&this_thread.is_in_store, false);
    }
}

void store_after_fork(void)
{
    if (this_thread.holds_store_for_fork) {
        thread_set(&this_thread.is_in_store, true);
        this_thread.holds_store_for_fork = false;
        store_unlock();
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
    store.frame_memory += size;
    return copy;
}

uint32_t store_find_or_keep_stack(const heaptap_frame *frames, uint32_t depth)
{
    size_t size = depth * sizeof *frames;
    uint64_t hash = depth;
    uint32_t slot;

    if (depth == 0)
        return 0;
    for (uint32_t i = 0; i < depth; i++)
        hash = (hash ^ frames[i] ^ hash >> 29) * 0x9e3779b97f4a7c15;

    // Stacks with one hash take the ids that follow it.
    for (; (slot = block_table_find(&store.stacks, 0, hash)) != NO_SLOT; hash++)
        if (store_stack(slot).depth == depth && memcmp(store_stack(slot).frames, frames, size) == 0)
            return store.last_stack = slot;

    const heaptap_frame *copy = copy_frames(frames, size);
    slot = copy ? block_table_take(&store.stacks, 0, hash) : NO_SLOT;
    if (slot != NO_SLOT) {
        *(struct kept_stack *)block_table_details(&store.stacks, slot) =
            (struct kept_stack){copy, depth};
        block_table_attach(&store.stacks, slot);
    }
    return slot;
}

uint32_t store_add_counter(uint32_t heap, heaptap_tag tag)
{
    uint32_t slot = block_table_take(&store.counters, heap, tag);

    if (slot != NO_SLOT)
        block_table_attach(&store.counters, slot);
    return slot;
}

struct heaptap_block store_describe(uint32_t slot)
{
    const struct exact_block *block = store_block(slot);
    struct kept_stack stack = store_stack(block->stack);

    return (struct heaptap_block){
        .id = store.blocks.entries[slot].id,
        .size = block->size,
        .tag = (heaptap_tag)store.counters.entries[block->counter].id,
        .frame_count = stack.depth,
        .frames = stack.frames,
    };
}

#include "client/exact/checks.h"

#include "client/base/block_order.h"

enum { REMEMBERED_FREES = 65536 };

// The latest frees, whose details are the number of a stack. Slots are reused in a circle.
static struct block_table freed;
static uint32_t oldest_freed;

static void blame(struct finding *finding, enum finding_kind kind, uint32_t slot)
{
    finding->kind = kind;
    finding->other_heap = store.blocks.entries[slot].heap;
    finding->other = store_describe(slot);
}

void checks_on_add(struct finding *finding)
{
    uint32_t checks = store.heaps[finding->heap].options.checks;
    uint64_t first = finding->block.id;
    uint32_t slot = block_table_find(&store.blocks, finding->heap, first);
    uint64_t last;

    if (slot != NO_SLOT && checks & HEAPTAP_CHECK_USE)
        blame(finding, FINDING_DUPLICATE, slot);
    if (finding->kind || !(checks & HEAPTAP_CHECK_OVERLAPS) || finding->block.size == 0)
        return;

    // An empty block has a place in the index, but overlaps nothing.
    if (__builtin_add_overflow(first, finding->block.size - 1, &last))
        last = UINT64_MAX;
    while ((slot = block_order_overlap(&store.blocks, finding->heap, first, last)) != NO_SLOT) {
        if (store_block(slot)->size > 0) {
            blame(finding, FINDING_OVERLAP, slot);
            return;
        }
        if (store.blocks.entries[slot].id == last)
            return;
        first = store.blocks.entries[slot].id + 1;
    }
}

void checks_on_unknown_free(struct finding *finding)
{
    uint64_t id = finding->block.id;

    for (uint32_t heap = 1; heap <= LAST_PROGRAM_HEAP; heap++) {
        uint32_t slot = store.heaps[heap].options.checks & HEAPTAP_CHECK_USE
                            ? block_table_find(&store.blocks, heap, id)
                            : NO_SLOT;
        if (slot != NO_SLOT) {
            blame(finding, FINDING_WRONG_HEAP, slot);
            return;
        }
    }

    uint32_t slot = block_table_find(&freed, finding->heap, id);
    finding->kind = slot == NO_SLOT ? FINDING_UNKNOWN_FREE : FINDING_DOUBLE_FREE;
    if (slot != NO_SLOT) {
        struct kept_stack stack = store_stack(*(uint32_t *)block_table_details(&freed, slot));
        finding->other = (struct heaptap_block){.frames = stack.frames, .frame_count = stack.depth};
    }
}

void checks_remember_free(uint32_t heap, uint64_t id, uint32_t stack)
{
    uint32_t slot = block_table_find(&freed, heap, id);

    if (slot == NO_SLOT) {
        if (freed.count == REMEMBERED_FREES) {
            struct block_entry oldest = freed.entries[oldest_freed++ % REMEMBERED_FREES];
            block_table_release(&freed, block_table_detach(&freed, oldest.heap, oldest.id));
        }
        slot = block_table_take(&freed, heap, id);
        if (slot == NO_SLOT)
            return;
        block_table_attach(&freed, slot);
    }
    *(uint32_t *)block_table_details(&freed, slot) = stack;
}

// Blocks that are already in the index get their spans by going in again.
static void give_spans(uint32_t heap)
{
    struct block_table *blocks = &store.blocks;

    for (uint32_t slot = 0; slot < blocks->taken; slot++) {
        if (blocks->entries[slot].is_attached && blocks->entries[slot].heap == heap) {
            block_table_detach(blocks, heap, blocks->entries[slot].id);
            store_attach(slot);
        }
    }
}

bool checks_prepare(uint32_t heap, uint32_t checks)
{
    if (checks && !freed.entries && !block_table_open(&freed, sizeof(uint32_t)))
        return false;
    if (!(checks & ~store.heaps[heap].options.checks & HEAPTAP_CHECK_OVERLAPS))
        return true;
    if (!block_order_start(&store.blocks, heap))
        return false;
    give_spans(heap);
    return true;
}

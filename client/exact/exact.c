#include "client/exact/exact.h"

#include <errno.h>

#include "client/base/block_order.h"
#include "client/base/scratch.h"
#include "client/exact/checks.h"
#include "client/loader/guard.h"
#include "client/session/heaps.h"
#include "client/session/sampler.h"
#include "client/unwind/capture.h"

enum { MOST_NATIVE_FRAMES = 512, ALL_CHECKS = HEAPTAP_CHECK_USE | HEAPTAP_CHECK_OVERLAPS };

int exact_configure(uint32_t heap, const struct heaptap_options *options)
{
    struct exact_heap *exact = &store.heaps[heap];

    if (!options || options->depth > MOST_NATIVE_FRAMES || options->checks & ~ALL_CHECKS)
        return -EINVAL;
    int result = store_lock();
    if (result < 0)
        return result;

    if (checks_prepare(heap, options->checks)) {
        uint32_t depth = options->checks && !options->depth ? 1 : options->depth;
        if (options->seed != exact->options.seed ||
            options->fail_one_in != exact->options.fail_one_in)
            exact->random = options->seed;
        exact->options = *options;
        atomic_store_explicit(&exact->depth, depth, memory_order_relaxed);
        atomic_store_explicit(&exact->is_checked, options->checks != 0, memory_order_relaxed);
    } else {
        result = -ENOMEM;
    }
    store_unlock();
    return result;
}

bool exact_should_fail(uint32_t heap)
{
    struct exact_heap *exact = &store.heaps[heap];

    if (store_lock() < 0)
        return false;
    bool fails = exact->options.fail_one_in &&
                 sampler_random(&exact->random) % exact->options.fail_one_in == 0;
    store_unlock();
    return fails;
}

static inline int lock_with_frames(const heaptap_frame *frames, uint32_t depth, uint32_t *number)
{
    int result = store_lock();

    if (result < 0 || (*number = store_keep_stack(frames, depth)) != NO_SLOT)
        return result;
    store_unlock();
    return -ENOMEM;
}

static void restore_busy(void *was_busy)
{
    thread_set(&this_thread.is_busy, was_busy != NULL);
}

static __attribute__((noinline)) int lock_with_stack_slowly(uint32_t depth,
                                                            const struct heaptap_details *details,
                                                            struct origin origin, uint32_t *number)
{
    struct heaptap_details wanted = details ? *details : (struct heaptap_details){0};
    struct scratch *scratch = scratch_take(&wanted);

    if (!scratch)
        return -ENOMEM;
    uint32_t given =
        wanted.frame_count < MAX_DEPTH - depth ? wanted.frame_count : MAX_DEPTH - depth;
    struct stack stack = {.frames = (uint32_t *)scratch->record, .limit = given + depth};

    // What the unwinder or a frame provider reports meanwhile gets no native stack.
    bool was_busy = this_thread.is_busy;
    struct guard guard;
    wanted.frames_only |= depth == 0 || was_busy;
    guard_push(&guard, restore_busy, (void *)(uintptr_t)was_busy);
    thread_set(&this_thread.is_busy, true);
    capture(&stack, &wanted, origin);
    thread_set(&this_thread.is_busy, was_busy);
    guard_pop(&guard);

    int result = lock_with_frames(stack.frames, stack.depth, number);
    scratch_return(scratch);
    return result;
}

// Whether the frames that the caller gave are the whole stack as they stand.
static inline bool is_stack_given(const struct heaptap_details *details, uint32_t depth)
{
    if (!details || !details->frames || (depth && !details->frames_only) ||
        details->frame_count > MAX_DEPTH - depth)
        return false;
    for (uint32_t i = 0; i < details->frame_count; i++)
        if (!journal_has(JOURNAL_FRAMES, details->frames[i]))
            return false;
    return true;
}

// Takes the call's stack, then the lock, and sets the stack's number.
static inline int lock_with_stack(uint32_t heap, const struct heaptap_details *details,
                                  struct origin origin, uint32_t *number)
{
    uint32_t depth = atomic_load_explicit(&store.heaps[heap].depth, memory_order_relaxed);

    *number = 0;
    if (depth == 0 && !(details && details->frame_count))
        return store_lock();
    if (is_stack_given(details, depth))
        return lock_with_frames(details->frames, details->frame_count, number);
    return lock_with_stack_slowly(depth, details, origin, number);
}

static void count_in(struct heaptap_totals *totals, uint64_t size)
{
    totals->bytes += size;
    totals->blocks++;
    if (totals->bytes > totals->peak_bytes)
        totals->peak_bytes = totals->bytes;
    if (totals->blocks > totals->peak_blocks)
        totals->peak_blocks = totals->blocks;
}

static void count_out(struct heaptap_totals *totals, uint64_t size)
{
    totals->bytes -= size;
    totals->blocks--;
}

// Returns whether there was such a block.
static bool drop(uint32_t heap, uint64_t id, struct heaptap_block *dropped)
{
    uint32_t slot = block_table_detach(&store.blocks, heap, id);

    if (slot == NO_SLOT)
        return false;
    if (dropped)
        *dropped = store_describe(slot);
    count_out(&store.heaps[heap].totals, store_block(slot)->size);
    count_out(store_totals(store_block(slot)->counter), store_block(slot)->size);
    block_table_release(&store.blocks, slot);
    return true;
}

static bool would_overflow(uint32_t heap, uint64_t id, uint64_t size)
{
    uint64_t room = UINT64_MAX - store.heaps[heap].totals.bytes;

    if (likely(size <= room))
        return false;
    uint32_t replaced = block_table_find(&store.blocks, heap, id);
    return replaced == NO_SLOT || size - room > store_block(replaced)->size;
}

static int insert(uint32_t heap, uint64_t id, struct exact_block block, heaptap_tag tag)
{
    struct heaptap_totals *totals = &store.heaps[heap].totals;

    if (would_overflow(heap, id, block.size))
        return -EINVAL;
    uint32_t slot = block_table_take(&store.blocks, heap, id);
    if (slot == NO_SLOT)
        return -ENOMEM;
    block.counter = store_counter(heap, tag);
    if (block.counter == NO_SLOT) {
        block_table_release(&store.blocks, slot);
        return -ENOMEM;
    }

    uint64_t limit = store.heaps[heap].options.limit;
    bool was_below = totals->bytes < limit;
    int outcome = drop(heap, id, NULL) ? EXACT_REPLACED : 0;
    *store_block(slot) = block;
    store_attach(slot);
    count_in(totals, block.size);
    count_in(store_totals(block.counter), block.size);
    return was_below && totals->bytes >= limit ? outcome | EXACT_REACHED_LIMIT : outcome;
}

void exact_tell_of_limit(uint32_t heap)
{
    if (store_lock() < 0)
        return;
    struct heaptap_options options = store.heaps[heap].options;
    store_unlock();

    if (options.on_limit)
        options.on_limit(options.data, heaps_public_id(heap));
}

static struct finding finding_about(uint32_t heap, uint64_t id, uint64_t size, uint32_t stack)
{
    struct kept_stack kept = store_stack(stack);
    return (struct finding){.heap = heap, .block = {id, size, 0, kept.depth, kept.frames}};
}

static __attribute__((noinline)) int add_checked(uint32_t heap, uint64_t id,
                                                 struct exact_block block, heaptap_tag tag)
{
    struct finding finding = finding_about(heap, id, block.size, block.stack);

    checks_on_add(&finding);
    int result = finding.kind == FINDING_DUPLICATE ? -EEXIST : insert(heap, id, block, tag);
    store_unlock();

    if (finding.kind)
        findings_publish(&finding);
    return result;
}

__attribute__((flatten)) int exact_add(uint32_t heap, uint64_t id, uint64_t size,
                                       const struct heaptap_details *details, struct origin origin)
{
    struct exact_block block = {size};
    int result = lock_with_stack(heap, details, origin, &block.stack);

    if (result < 0)
        return result;
    if (unlikely(store.heaps[heap].options.checks))
        return add_checked(heap, id, block, capture_tag(details));

    result = insert(heap, id, block, capture_tag(details));
    store_unlock();
    return result;
}

static __attribute__((noinline)) int remove_checked(uint32_t heap, uint64_t id,
                                                    const struct heaptap_details *details,
                                                    struct origin origin,
                                                    struct heaptap_block *block)
{
    uint32_t stack;
    int result = lock_with_stack(heap, details, origin, &stack);

    if (result < 0)
        return result;
    struct finding finding = finding_about(heap, id, 0, stack);
    bool is_freed = drop(heap, id, block);
    if (store.heaps[heap].options.checks & HEAPTAP_CHECK_USE) {
        if (is_freed)
            checks_remember_free(heap, id, stack);
        else
            checks_on_unknown_free(&finding);
    }
    store_unlock();

    if (finding.kind)
        findings_publish(&finding);
    return is_freed ? 0 : -ENOENT;
}

__attribute__((flatten)) int exact_remove(uint32_t heap, uint64_t id,
                                          const struct heaptap_details *details,
                                          struct origin origin, struct heaptap_block *block)
{
    if (unlikely(atomic_load_explicit(&store.heaps[heap].is_checked, memory_order_relaxed)))
        return remove_checked(heap, id, details, origin, block);

    int result = store_lock();
    if (result < 0)
        return result;
    bool is_freed = drop(heap, id, block);
    store_unlock();
    return is_freed ? 0 : -ENOENT;
}

void exact_put_back(uint32_t heap, const struct heaptap_block *block)
{
    const struct heaptap_details details = {
        .frame_count = block->frame_count, .frames = block->frames, .frames_only = true};
    struct exact_block kept = {block->size};

    if (lock_with_stack(heap, &details, (struct origin){0}, &kept.stack) < 0)
        return;
    insert(heap, block->id, kept, block->tag);
    store_unlock();
}

void exact_retag(uint32_t heap, uint64_t id, heaptap_tag tag)
{
    if (store_lock() < 0)
        return;

    uint32_t slot = block_table_find(&store.blocks, heap, id);
    uint32_t counter = slot == NO_SLOT ? NO_SLOT : store_counter(heap, tag);
    if (counter != NO_SLOT) {
        struct exact_block *block = store_block(slot);
        count_out(store_totals(block->counter), block->size);
        count_in(store_totals(counter), block->size);
        block->counter = counter;
    }
    store_unlock();
}

void exact_move(uint32_t heap, uint64_t from, uint64_t to)
{
    if (store_lock() < 0)
        return;

    uint32_t slot = block_table_detach(&store.blocks, heap, from);
    drop(heap, to, NULL);
    if (slot != NO_SLOT) {
        block_table_set_id(&store.blocks, slot, to);
        store_attach(slot);
    }
    store_unlock();
}

static void drop_range(uint32_t heap, uint64_t first, uint64_t last)
{
    uint32_t cursor = 0;
    uint32_t slot;

    while ((slot = block_order_next(&store.blocks, heap, first, last, &cursor)) != NO_SLOT)
        drop(heap, block_table_id(&store.blocks, slot), NULL);
}

int exact_remove_range(uint32_t heap, uint64_t first, uint64_t last)
{
    int result = store_lock();

    if (result < 0)
        return result;
    block_order_start(&store.blocks, heap); // without the memory, this takes a pass over the table
    drop_range(heap, first, last);
    store_unlock();
    return 0;
}

int exact_clear(uint32_t heap)
{
    int result = store_lock();

    if (result < 0)
        return result;
    drop_range(heap, 0, UINT64_MAX);

    if (store.blocks.count == 0)
        block_table_shrink(&store.blocks);

    store.heaps[heap].totals = (struct heaptap_totals){0};
    for (uint32_t slot = 0; slot < store.counters.taken; slot++) {
        struct block_entry counter = store.counters.entries[slot];
        if (counter.is_attached && counter.heap == heap) {
            *store_totals(slot) = (struct heaptap_totals){0};
            block_table_release(&store.counters,
                                block_table_detach(&store.counters, heap, counter.id));
        }
    }
    store_unlock();
    return 0;
}

int exact_add_finding(uint32_t heap, const char *text, const struct heaptap_details *details,
                      struct origin origin)
{
    uint32_t depth = atomic_load_explicit(&store.heaps[heap].depth, memory_order_relaxed);
    uint32_t stack = 0;
    int result =
        text ? lock_with_stack_slowly(depth ? depth : 1, details, origin, &stack) : -EINVAL;

    if (result < 0)
        return result;
    struct finding finding = finding_about(heap, 0, 0, stack);
    store_unlock();

    finding.kind = FINDING_CALLERS_OWN;
    finding.text = text;
    findings_publish(&finding);
    return 0;
}

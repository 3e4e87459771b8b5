#include "client/session/blocks.h"

#include "client/base/block_order.h"
#include "client/session/heaps.h"
#include "client/session/session.h"
#include "client/session/shards.h"
#include "client/unwind/trail.h"

#define ALWAYS_INLINE inline __attribute__((always_inline))

// A record is copied in pieces of this size, and so a little more than it is written.
enum { PIECE = 32 };

static void count(_Atomic uint64_t *counter, uint64_t amount)
{
    atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

void blocks_count_lost_sample(uint32_t heap, uint64_t bytes, uint32_t number)
{
    if (number && number == session_number()) {
        count(&channel_status()->losses[heap].samples, 1);
        count(&channel_status()->losses[heap].bytes, bytes);
    }
}

__attribute__((cold, noinline)) void blocks_count_lost_free(uint32_t heap)
{
    if (session_number() && heaps_interval(heap))
        count(&channel_status()->losses[heap].frees, 1);
}

void blocks_record_free(uint32_t slot)
{
    if (channel_time(&session.channel) - MAIN_SHARD->check_time >= MAIN_SHARD->check_period) {
        shard_catch_up(MAIN_SHARD);
        MAIN_SHARD->holds_session_lock = false;
    }
    shard_send_free(MAIN_SHARD, slot);
}

static ALWAYS_INLINE void write_free(struct shard *shard, uint32_t slot, uint64_t time)
{
    *(struct record_free *)writer_place(&shard->writer) = (struct record_free){
        record_header_for(RECORD_FREE, sizeof(struct record_free)), slot, time};
    writer_publish(&shard->writer, sizeof(struct record_free));
    live_set_release(&shard->live, slot);
}

static __attribute__((noinline)) void finish_free_slowly(struct shard *shard, uint32_t heap,
                                                         uint32_t slot)
{
    uint32_t number = shard->session;

    if (shard_catch_up(shard)) {
        shard_send_free(shard, slot);
        shard_unlock(shard);
    } else if (number == session_number()) {
        blocks_count_lost_free(heap);
    }
}

// Records the free of a detached block, and unlocks its shard.
static ALWAYS_INLINE void finish_free(struct shard *shard, uint32_t heap, uint32_t slot)
{
    uint64_t time = channel_time(&session.channel);

    if (!shard_is_calm(shard, sizeof(struct record_free), time)) {
        finish_free_slowly(shard, heap, slot);
        return;
    }
    write_free(shard, slot, time);
    shard_unlock(shard);
}

// This and those below need a shard that is calm, or else the session's lock.
static __attribute__((noinline)) bool send_thread_name(struct shard *shard)
{
    struct record_thread record = {record_header_for(RECORD_THREAD, sizeof record)};

    memcpy(record.name, this_thread.name, sizeof record.name);
    if (!shard_send(shard, &record.header))
        return false;
    memcpy(shard->thread_name, record.name, sizeof record.name);
    return true;
}

static __attribute__((cold)) bool order_mapping(uint32_t heap, uint32_t slot, uint64_t size)
{
    if (!block_order_start(&MAIN_SHARD->live.table, heap))
        return false;
    block_order_set_size(&MAIN_SHARD->live.table, slot, size);
    return true;
}

// Where registrations share an id space, the old block may be another's, and still live.
static __attribute__((noinline)) void replace_block(struct shard *shard, uint32_t heap, uint64_t id)
{
    shard_send_free(shard, live_set_detach(&shard->live, heap, id));
    if (atomic_load_explicit(&heaps[heap].is_shared, memory_order_relaxed))
        blocks_count_lost_sample(heap, 0, shard->session);
}

// Writes a record, whose frames are in `draft`, to a place that may be the draft itself. It leaves
// out those that the daemon has from the stream's last sample. Returns its size.
static ALWAYS_INLINE size_t compose(struct record_sample *place, struct record_sample *draft,
                                    const struct shard *shard, const struct sample *sample,
                                    uint32_t slot, uint64_t time)
{
    const struct stack *stack = sample->stack;
    bool continues = stack->shared && likely(shard->last_walk + 1 == stack->trail->walks);
    size_t depth = stack->depth;

    if (unlikely(stack->shared && !continues)) {
        trail_copy(stack->trail, stack->shared, &draft->frames[depth]);
        depth += stack->shared;
    }
    for (size_t at = 0; place != draft && at < depth * sizeof(uint32_t); at += PIECE)
        memcpy((char *)place->frames + at, (const char *)draft->frames + at, PIECE);

    size_t end = sizeof *place + depth * sizeof(uint32_t);
    place->frames[depth] = stack->shared;
    if (unlikely(sample->flags & SAMPLE_SIZED)) {
        memcpy((char *)place + end, &sample->own_size, sizeof sample->own_size);
        end += sizeof sample->own_size;
    }

    struct record_header header =
        record_header_for(RECORD_SAMPLE, end + continues * sizeof(uint32_t) + sizeof sample->id);
    header.flags =
        sample->flags | stack->cut | SAMPLE_ADDRESSED | (continues ? SAMPLE_CONTINUED : 0);
    *place = (struct record_sample){
        header,          slot,        sample->size,    time, (uint16_t)sample->heap,
        (uint16_t)depth, sample->tag, sample->widening};
    memcpy((char *)place + header.size - sizeof sample->id, &sample->id, sizeof sample->id);
    return header.size;
}

static ALWAYS_INLINE bool add_sample(struct shard *shard, const struct sample *sample,
                                     uint32_t heap, uint64_t time, bool is_calm)
{
    const struct stack *stack = sample->stack;
    struct record_sample *draft = (struct record_sample *)stack->frames - 1;
    struct live_set *live = &shard->live;
    const uint64_t id = sample->id;

    if (unlikely(live_set_has(live, heap, id))) {
        replace_block(shard, heap, id);
        time = channel_time(&session.channel);
    }
    thread_update_name(time);
    if (unlikely(memcmp(shard->thread_name, this_thread.name, THREAD_NAME_SIZE) != 0) &&
        !send_thread_name(shard))
        return false;
    uint32_t slot = live_set_take(live, heap, id);
    if (unlikely(slot == NO_SLOT))
        return false;

    bool is_sent = likely(heap < HEAP_MMAP) || order_mapping(heap, slot, sample->size);
    if (is_sent && is_calm) {
        struct record_sample *place = (void *)writer_place(&shard->writer);
        if (place == draft)
            __builtin_unreachable();
        writer_publish(&shard->writer, compose(place, draft, shard, sample, slot, time));
    } else if (is_sent) {
        compose(draft, draft, shard, sample, slot, time);
        is_sent = shard_send(shard, &draft->header);
    }
    if (unlikely(!is_sent)) {
        live_set_release(live, slot);
        return false;
    }
    shard->last_walk = stack->trail && session.channel.takes_differences ? stack->trail->walks : 0;
    live_set_attach(live, slot, heap, id);
    return true;
}

static __attribute__((noinline)) bool add_slowly(struct shard *shard, const struct sample *sample)
{
    if (!shard_catch_up(shard))
        return false;

    bool is_added = shard_follow_context(shard) &&
                    add_sample(shard, sample, sample->heap, channel_time(&session.channel), false);
    shard_unlock(shard);
    return is_added;
}

static ALWAYS_INLINE bool add(struct shard *shard, const struct sample *sample, uint32_t heap)
{
    // It may come with the free of a block that it replaces, and with its thread's name.
    enum {
        MOST_BESIDE_FRAMES = sizeof(struct record_free) + sizeof(struct record_thread) +
                             sizeof(struct record_sample) + 3 * sizeof(uint64_t) + PIECE
    };

    if (!shard_lock(shard))
        return false;
    if (unlikely(sample->session != shard->session)) {
        shard_unlock(shard);
        return false;
    }

    uint64_t time = channel_time(&session.channel);
    size_t depth = sample->stack->depth + sample->stack->shared;
    if (!shard_is_calm(shard, MOST_BESIDE_FRAMES + depth * sizeof(uint32_t), time) ||
        unlikely(shard->journal_size !=
                 atomic_load_explicit(&journal_size, memory_order_relaxed)) ||
        (heap != HEAP_MALLOC && unlikely(session.has_unannounced_heaps)))
        return add_slowly(shard, sample);

    bool is_added = add_sample(shard, sample, heap, time, true);
    shard_unlock(shard);
    return is_added;
}

__attribute__((flatten, noinline)) bool blocks_add_malloc(const struct sample *sample)
{
    uint32_t region = region_of(sample->id);

    return (likely(atomic_load_explicit(&claimed_regions[region], memory_order_acquire)) ||
            shards_claim_region(region, sample->session)) &&
           add(shard_at(live_filter_shard(HEAP_MALLOC, sample->id)), sample, HEAP_MALLOC);
}

__attribute__((flatten)) bool blocks_add(const struct sample *sample)
{
    return sample->heap == HEAP_MALLOC ? blocks_add_malloc(sample)
                                       : add(MAIN_SHARD, sample, sample->heap);
}

void blocks_abandon_add(void)
{
    session_recover(NULL);
}

// Locks a shard if it is in a session. If it cannot, it counts a lost free.
static ALWAYS_INLINE bool lock_for_free(struct guard *guard, struct shard *shard, uint32_t heap)
{
    if (unlikely(!session_number())) {
        session_refresh_if_stale(); // a child of clone() has yet to take up its parent's blocks
        if (!session_number())
            return false;
    }
    if (unlikely(this_thread.is_locking)) {
        blocks_count_lost_free(heap);
        return false;
    }

    guard_push(guard, session_recover, (void *)(uintptr_t)heap);
    if (unlikely(!shard_lock(shard)))
        blocks_count_lost_free(heap);
    else if (likely(shard->session))
        return true;
    else
        shard_unlock(shard);
    guard_pop(guard);
    return false;
}

bool blocks_lock(struct guard *guard, uint32_t heap)
{
    return lock_for_free(guard, MAIN_SHARD, heap);
}

static ALWAYS_INLINE void free_block(uint32_t heap, uint64_t id)
{
    struct shard *shard = shard_at(live_filter_shard(heap, id));
    struct guard guard;

    if (!lock_for_free(&guard, shard, heap))
        return;

    uint32_t slot = live_set_detach(&shard->live, heap, id);
    if (slot != NO_SLOT)
        finish_free(shard, heap, slot);
    else
        shard_unlock(shard);
    guard_pop(&guard);
}

__attribute__((flatten)) void blocks_free_malloc(const void *block)
{
    free_block(HEAP_MALLOC, (uintptr_t)block);
}

__attribute__((flatten)) void blocks_free(uint32_t heap, uint64_t id)
{
    free_block(heap, id);
}

struct detached blocks_detach(uint32_t heap, uint64_t id)
{
    uint32_t index = live_filter_shard(heap, id);
    struct shard *shard = shard_at(index);
    struct guard guard;

    if (!lock_for_free(&guard, shard, heap))
        return (struct detached){0};

    uint32_t slot = live_set_detach(&shard->live, heap, id);
    struct detached block = {slot == NO_SLOT ? 0 : shard->session, slot == NO_SLOT ? 0 : index,
                             slot};
    shard_unlock(shard);
    guard_pop(&guard);
    return block;
}

void blocks_settle(uint32_t heap, struct detached block, bool is_freed)
{
    struct shard *shard = shard_at(block.shard);
    struct guard guard;

    if (!lock_for_free(&guard, shard, heap))
        return;

    if (block.session == shard->session && is_freed) {
        finish_free(shard, heap, block.slot);
    } else {
        if (block.session == shard->session)
            live_set_attach(&shard->live, block.slot, heap,
                            block_table_id(&shard->live.table, block.slot));
        shard_unlock(shard);
    }
    guard_pop(&guard);
}

#include "client/session/blocks.h"

#include "client/base/block_order.h"
#include "client/session/heaps.h"
#include "client/session/session.h"
#include "client/session/state.h"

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

// Returns the time.
static inline uint64_t poll_if_due(void)
{
    uint64_t now = clock_now_roughly(&session.clock);

    if (unlikely(now >= session.channel.next_check))
        session_poll(now);
    return now;
}

// A free that finds no room counts as lost until it is sent, in case it never is.
void blocks_record_free(uint32_t slot)
{
    if (likely(session_send_free(slot, poll_if_due()))) {
        live_set_release(&session.live, slot);
    } else {
        blocks_count_lost_free(block_table_heap(&session.live.table, slot));
        live_set_defer(&session.live, slot);
        session.channel.next_check = 0;
    }
}

static __attribute__((noinline)) bool send_thread_name(void)
{
    struct record_thread record = {record_header_for(RECORD_THREAD, sizeof record)};

    memcpy(record.name, this_thread.name, sizeof record.name);
    if (!channel_send(&session.channel, &record.header))
        return false;
    memcpy(session.thread_name, record.name, sizeof record.name);
    return true;
}

// Sends what the daemon must know before it can read this thread's next sample.
static bool send_context(uint64_t now)
{
    thread_update_name(now);
    return session_send_context() &&
           (likely(memcmp(session.thread_name, this_thread.name, THREAD_NAME_SIZE) == 0) ||
            send_thread_name());
}

static __attribute__((cold)) bool order_mapping(uint32_t heap, uint32_t slot, uint64_t size)
{
    if (!block_order_start(&session.live.table, heap))
        return false;
    block_order_set_size(&session.live.table, slot, size);
    return true;
}

// Where registrations share an id space, the old block may be another's, and still live.
static __attribute__((noinline)) void replace_block(uint32_t heap, uint64_t id)
{
    blocks_record_free(live_set_detach(&session.live, heap, id));
    if (atomic_load_explicit(&heaps[heap].is_shared, memory_order_relaxed))
        blocks_count_lost_sample(heap, 0, session_number());
}

static inline bool add_sample(struct record_sample *sample, uint32_t heap, uint64_t id)
{
    struct live_set *live = &session.live;

    if (unlikely(live_set_has(live, heap, id)))
        replace_block(heap, id);

    uint64_t now = poll_if_due();
    uint32_t slot = send_context(now) ? live_set_take(live, heap, id) : NO_SLOT;
    if (slot == NO_SLOT)
        return false;

    sample->slot = slot;
    sample->time = now - session.channel.start_time;
    if ((unlikely(heap >= HEAP_MMAP) && !order_mapping(heap, slot, sample->size)) ||
        !channel_send(&session.channel, &sample->header)) {
        live_set_release(live, slot);
        return false;
    }
    live_set_attach(live, slot, heap, id);
    return true;
}

bool blocks_add(struct record_sample *sample, uint64_t id, uint32_t number)
{
    if (!session_lock_guarded())
        return false;
    bool is_added = number == session_number() && add_sample(sample, sample->heap, id);
    session_unlock_guarded();
    return is_added;
}

void blocks_abandon_add(void)
{
    session_recover(NULL);
}

bool blocks_lock(struct guard *guard, uint32_t heap)
{
    if (unlikely(!session_number())) {
        session_refresh_if_stale(); // a child of clone() has yet to take up its parent's blocks
        if (!session_number())
            return false;
    }
    if (unlikely(!session_lock(guard, heap))) {
        blocks_count_lost_free(heap);
        return false;
    }
    if (likely(session_number()))
        return true;
    session_unlock(guard);
    return false;
}

__attribute__((flatten)) void blocks_free(uint32_t heap, uint64_t id)
{
    struct guard guard;

    if (!blocks_lock(&guard, heap))
        return;

    uint32_t slot = live_set_detach(&session.live, heap, id);
    if (slot != NO_SLOT)
        blocks_record_free(slot);
    session_unlock(&guard);
}

struct detached blocks_detach(uint32_t heap, uint64_t id)
{
    struct guard guard;

    if (!blocks_lock(&guard, heap))
        return (struct detached){0};

    uint32_t slot = live_set_detach(&session.live, heap, id);
    struct detached block = {slot == NO_SLOT ? 0 : session_number(), slot};
    session_unlock(&guard);
    return block;
}

void blocks_settle(uint32_t heap, struct detached block, bool is_freed)
{
    struct guard guard;

    if (!blocks_lock(&guard, heap))
        return;

    if (block.session == session_number() && is_freed)
        blocks_record_free(block.slot);
    else if (block.session == session_number())
        live_set_attach(&session.live, block.slot, heap,
                        block_table_id(&session.live.table, block.slot));
    session_unlock(&guard);
}

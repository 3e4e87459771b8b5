#include "client/core/recorder.h"

#include "client/core/block_order.h"
#include "client/core/heaps.h"
#include "client/core/presence.h"
#include "client/core/sampler.h"
#include "client/core/scratch.h"
#include "client/core/session.h"
#include "client/unwind/capture.h"

// A child of a raw clone() has its parent's epoch, and finds its session wiped only when a
// countdown that it inherited runs out. Drawing that again would throw away the sample that is due.
static __attribute__((noinline)) bool refresh_after_clone(void)
{
    struct countdown inherited[] = {this_thread.malloc_countdown, this_thread.shared_countdown};
    uint64_t interval = heaps_interval(HEAP_MALLOC);

    session_refresh();
    if (interval != heaps_interval(HEAP_MALLOC))
        return true;
    this_thread.malloc_countdown = inherited[0];
    this_thread.shared_countdown = inherited[1];
    return false;
}

// Returns whether the thread's countdowns were drawn afresh.
static inline bool refresh_if_stale(void)
{
    if (unlikely(!presence_is_unchanged() || !this_thread.epoch)) {
        session_refresh();
        return true;
    }
    return unlikely(!atomic_load_explicit(&session.is_settled, memory_order_relaxed)) &&
           refresh_after_clone();
}

struct verdict recorder_judge_malloc(uint64_t size)
{
    struct countdown *countdown = &this_thread.malloc_countdown;

    if (refresh_if_stale() && sampler_passes_bytes(countdown, size))
        return (struct verdict){0};

    uint64_t interval = heaps_interval(HEAP_MALLOC);
    struct verdict verdict = {interval && !this_thread.suspensions, 0, countdown->widening,
                              session_number()};
    *countdown = sampler_draw(&this_thread.random, interval, session_widening());
    return verdict;
}

struct verdict recorder_judge(uint32_t heap, uint64_t size)
{
    struct countdown *countdown = &this_thread.shared_countdown;

    refresh_if_stale();
    struct verdict verdict = {!this_thread.suspensions, 0, countdown->widening, session_number()};
    uint64_t rate = heaps_rate(heap);

    if (rate == SAMPLER_RATE_EXACT) {
        if (countdown->widening == 0 && session_widening() == 0)
            return verdict;
        if (countdown->widening > 0)
            rate = SAMPLER_UNIT;
    }
    if (sampler_passes(countdown, size, rate))
        return (struct verdict){0};

    *countdown = sampler_draw(&this_thread.random, SAMPLER_UNIT, session_widening());
    return verdict;
}

struct verdict recorder_judge_weighted(uint32_t heap)
{
    refresh_if_stale();
    return (struct verdict){heaps_interval(heap) && !this_thread.suspensions, SAMPLE_WEIGHTED, 0,
                            session_number()};
}

static void count(_Atomic uint64_t *counter, uint64_t amount)
{
    atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

static __attribute__((cold, noinline)) void lose_sample(uint32_t heap, uint64_t size,
                                                        struct verdict verdict)
{
    if (!verdict.session || verdict.session != session_number())
        return;

    struct ring_losses *losses = &channel_status()->losses[heap];
    uint64_t interval = heaps_interval(heap) << verdict.widening;
    count(&losses->samples, 1);
    count(&losses->bytes, verdict.flags & SAMPLE_WEIGHTED ? size : sampler_weight(size, interval));
}

__attribute__((cold, noinline)) void recorder_lose_free(uint32_t heap)
{
    if (session_number() && heaps_interval(heap))
        count(&channel_status()->losses[heap].frees, 1);
}

static inline void tend_channel(uint64_t now)
{
    if (unlikely(now >= session.channel.next_check))
        session_tend(now);
}

// A free that finds no room counts as lost until it is sent, in case it never is.
static inline void record_free(uint32_t slot, uint64_t now)
{
    if (likely(session_send_free(slot, now))) {
        live_set_release(&session.live, slot);
    } else {
        recorder_lose_free(session.live.table.entries[slot].heap);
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
static bool send_context(void)
{
    return session_send_context() &&
           (likely(memcmp(session.thread_name, this_thread.name, THREAD_NAME_SIZE) == 0) ||
            send_thread_name());
}

static inline bool record_sample(struct record_sample *sample, uint32_t heap, uint64_t id,
                                 uint64_t now)
{
    tend_channel(now);

    if (unlikely(live_set_has(&session.live, heap, id)))
        recorder_record_free(live_set_detach(&session.live, heap, id));
    if (!send_context() ||
        (unlikely(heap == HEAP_MMAP) && !block_order_start(&session.live.table, HEAP_MMAP)))
        return false;

    sample->time = session_time(now);
    sample->slot = live_set_take(&session.live, heap, id);
    if (sample->slot == NO_SLOT)
        return false;
    if (!channel_send(&session.channel, &sample->header)) {
        live_set_release(&session.live, sample->slot);
        return false;
    }
    if (unlikely(heap == HEAP_MMAP))
        session.live.table.nodes[sample->slot].span = sample->size - 1;
    live_set_attach(&session.live, sample->slot);
    return true;
}

static void describe(struct record_sample *sample, uint64_t size, struct verdict verdict,
                     struct origin origin, const struct heaptap_details *details)
{
    struct stack stack = {
        .frames = sample->frames,
        .limit = atomic_load_explicit(&session.max_depth, memory_order_relaxed),
    };

    capture(&stack, details, origin);
    size_t length = sizeof *sample + stack.depth * sizeof *stack.frames;
    sample->size = size;
    if (unlikely(details && details->weight)) {
        memcpy((char *)sample + length, &size, sizeof size);
        length += sizeof size;
        sample->size = details->weight;
        verdict.flags |= SAMPLE_SIZED;
    }

    sample->header = record_header_for(RECORD_SAMPLE, length);
    sample->header.flags = verdict.flags | stack.cut;
    sample->depth = (uint16_t)stack.depth;
    sample->tag = capture_tag(details);
    sample->widening = verdict.widening;
}

static bool lock_and_record(struct record_sample *sample, uint64_t id, struct verdict verdict)
{
    if (!session_lock())
        return false;

    uint64_t now = session_now();
    thread_update_name(now);
    bool is_recorded =
        verdict.session == session_number() && record_sample(sample, sample->heap, id, now);
    session_unlock();
    return is_recorded;
}

void recorder_allocate_with(uint32_t heap, uint64_t id, uint64_t size, struct verdict verdict,
                            struct origin origin, const struct heaptap_details *details)
{
    bool is_recorded = false;

    if (likely(verdict.session && !this_thread.is_busy)) {
        thread_set(&this_thread.is_busy, true);
        struct scratch *scratch = scratch_take();
        if (likely(scratch)) {
            struct record_sample *sample = (void *)scratch->record;
            sample->heap = (uint16_t)heap;
            describe(sample, size, verdict, origin, details);
            is_recorded = lock_and_record(sample, id, verdict);
            scratch_return(scratch);
        }
        thread_set(&this_thread.is_busy, false);
    }
    if (unlikely(!is_recorded))
        lose_sample(heap, details && details->weight ? details->weight : size, verdict);
}

bool recorder_send(uint32_t heap, const struct record_header *record)
{
    bool is_sent = false;

    refresh_if_stale();
    if (!session_number() || (heap && !heaps_interval(heap)))
        return false;
    if (session_lock()) {
        is_sent =
            session_number() && session_send_context() && channel_send(&session.channel, record);
        session_unlock();
    }
    if (!is_sent)
        channel_count_lost_message();
    return is_sent;
}

bool recorder_lock(uint32_t heap)
{
    if (unlikely(!session_number())) {
        refresh_if_stale(); // a child of clone() still has its parent's filter
        return false;
    }
    if (likely(session_lock()))
        return true;
    recorder_lose_free(heap);
    return false;
}

void recorder_record_free(uint32_t slot)
{
    uint64_t now = session_now();

    tend_channel(now);
    record_free(slot, now);
}

__attribute__((flatten)) void recorder_free(uint32_t heap, uint64_t id)
{
    if (!recorder_lock(heap))
        return;

    uint32_t slot = session_number() ? live_set_detach(&session.live, heap, id) : NO_SLOT;
    if (slot != NO_SLOT)
        recorder_record_free(slot);
    session_unlock();
}

struct detached recorder_detach(uint32_t heap, uint64_t id)
{
    if (!recorder_lock(heap))
        return (struct detached){0};

    uint64_t number = session_number();
    uint32_t slot = number ? live_set_detach(&session.live, heap, id) : NO_SLOT;
    session_unlock();
    return (struct detached){slot == NO_SLOT ? 0 : number, slot, heap};
}

void recorder_settle(struct detached block, bool is_freed)
{
    if (!block.session || !recorder_lock(block.heap))
        return;

    if (block.session == session_number()) {
        if (is_freed)
            recorder_record_free(block.slot);
        else
            live_set_attach(&session.live, block.slot);
    }
    session_unlock();
}

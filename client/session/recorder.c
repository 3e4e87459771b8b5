// A verdict carries the number of the session in which its thread drew the countdown. The session
// may change at any moment after that, and blocks_add() then refuses the sample.
#include "client/session/recorder.h"

#include "client/base/scratch.h"
#include "client/session/blocks.h"
#include "client/session/heaps.h"
#include "client/session/sampler.h"
#include "client/session/session.h"
#include "client/unwind/capture.h"

static inline struct verdict verdict_of(bool is_on, uint8_t flags, uint32_t widening)
{
    return (struct verdict){is_on && !this_thread.suspensions, flags, (uint8_t)widening,
                            this_thread.session};
}

struct verdict recorder_judge_malloc(uint64_t size)
{
    struct countdown *countdown = &this_thread.malloc_countdown;

    if (session_refresh_if_stale() && sampler_passes_bytes(countdown, size))
        return (struct verdict){0};

    // The allocator's call to itself may use up the gap. Gaps have no memory, so that leaves no
    // bias.
    uint64_t interval = heaps_interval(HEAP_MALLOC);
    struct verdict verdict =
        verdict_of(interval && !this_thread.forwarding, 0, countdown->widening);
    *countdown = sampler_draw(&this_thread.random, interval, channel_widening());
    return verdict;
}

struct verdict recorder_judge(uint32_t heap, uint64_t size)
{
    struct countdown *countdown = &this_thread.shared_countdown;

    session_refresh_if_stale();
    struct verdict verdict = verdict_of(true, 0, countdown->widening);
    uint64_t rate = heaps_rate(heap);

    if (rate == SAMPLER_RATE_EXACT) {
        if (countdown->widening == 0 && channel_widening() == 0)
            return verdict;
        if (countdown->widening > 0)
            rate = SAMPLER_UNIT;
    }
    if (sampler_passes(countdown, size, rate))
        return (struct verdict){0};

    *countdown = sampler_draw(&this_thread.random, SAMPLER_UNIT, channel_widening());
    return verdict;
}

struct verdict recorder_judge_weighted(uint32_t heap)
{
    session_refresh_if_stale();
    return verdict_of(heaps_interval(heap), SAMPLE_WEIGHTED, 0);
}

static inline __attribute__((always_inline)) void
describe(struct record_sample *sample, uint64_t id, uint64_t size, struct verdict verdict,
         struct origin origin, const struct heaptap_details *details)
{
    struct stack stack = {.frames = sample->frames, .limit = this_thread.max_depth};

    capture(&stack, details, origin);
    size_t length = sizeof *sample + stack.depth * sizeof *stack.frames;
    sample->size = size;
    if (unlikely(details && details->weight)) {
        memcpy((char *)sample + length, &size, sizeof size);
        length += sizeof size;
        sample->size = details->weight;
        verdict.flags |= SAMPLE_SIZED;
    }

    heaptap_tag tag = capture_tag(details);
    struct record_header header = record_header_for(RECORD_SAMPLE, length + sizeof id);
    header.flags = verdict.flags | stack.cut | SAMPLE_ADDRESSED;
    memcpy((char *)sample + header.size - sizeof id, &id, sizeof id);
    sample->header = header;
    sample->depth = (uint16_t)stack.depth;
    sample->widening = verdict.widening;
    sample->tag = tag;
}

static __attribute__((cold, noinline)) void lose(uint32_t heap, uint64_t size,
                                                 struct verdict verdict)
{
    if (!(verdict.flags & SAMPLE_WEIGHTED))
        size = sampler_weight(size, heaps_interval(heap) << verdict.widening);
    blocks_count_lost_sample(heap, size, verdict.session);
}

// The sample may have been sent, but the program will never have its block.
static void abandon(void *argument)
{
    struct scratch *scratch = argument;

    blocks_abandon_add();
    blocks_count_lost_sample(((struct record_sample *)scratch->record)->heap, 0,
                             this_thread.session);
    scratch_return(scratch);
    thread_set(&this_thread.is_busy, false);
}

static inline __attribute__((always_inline)) bool record(uint32_t heap, uint64_t id, uint64_t size,
                                                         struct verdict verdict,
                                                         struct origin origin,
                                                         const struct heaptap_details *details)
{
    bool is_nested = this_thread.is_busy | this_thread.is_locking;
    struct scratch *scratch = likely(verdict.session && !is_nested) ? scratch_take() : NULL;
    struct guard guard;

    if (unlikely(!scratch))
        return false;
    struct record_sample *sample = (void *)scratch->record;
    sample->heap = (uint16_t)heap;

    guard_push(&guard, abandon, scratch);
    thread_set(&this_thread.is_busy, true);
    describe(sample, id, size, verdict, origin, details);
    bool is_recorded = blocks_add(sample, id, verdict.session);
    thread_set(&this_thread.is_busy, false);
    guard_pop(&guard);

    scratch_return(scratch);
    return is_recorded;
}

void recorder_allocate(uint32_t heap, uint64_t id, uint64_t size, struct verdict verdict,
                       struct origin origin, const struct heaptap_details *details)
{
    if (unlikely(!record(heap, id, size, verdict, origin, details)))
        lose(heap, details && details->weight ? details->weight : size, verdict);
}

void recorder_allocate_malloc(void *block, uint64_t size, struct verdict verdict,
                              struct origin origin)
{
    if (unlikely(!record(HEAP_MALLOC, (uintptr_t)block, size, verdict, origin, NULL)))
        lose(HEAP_MALLOC, size, verdict);
}

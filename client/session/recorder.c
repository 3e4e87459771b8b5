// A verdict carries the number of the session in which its thread drew the countdown. The session
// may change at any moment after that, and blocks_add() then refuses the sample.
#include "client/session/recorder.h"

#include "client/base/scratch.h"
#include "client/session/blocks.h"
#include "client/session/heaps.h"
#include "client/session/sampler.h"
#include "client/session/session.h"
#include "client/session/state.h"
#include "client/unwind/capture.h"
#include "client/unwind/trail.h"

static inline struct verdict verdict_of(bool is_on, uint8_t flags, uint32_t widening)
{
    return (struct verdict){is_on && !this_thread.suspensions, flags, (uint8_t)widening,
                            this_thread.session};
}

struct verdict recorder_judge_malloc(uint64_t size)
{
    struct countdown *countdown = &this_thread.malloc_countdown;

    if (unlikely(!session_is_current()) && session_refresh_if_stale() &&
        sampler_passes_bytes(countdown, size))
        return (struct verdict){0};

    // The allocator's call to itself may use up the gap. Gaps have no memory, so that leaves no
    // bias.
    uint64_t interval = heaps_interval(HEAP_MALLOC);
    struct verdict verdict =
        verdict_of(interval && !this_thread.forwarding && sampler_has_hit(countdown, size), 0,
                   countdown->widening);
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

    verdict.is_sampled &= sampler_hits(countdown->left, size, rate);
    *countdown = sampler_draw(&this_thread.random, SAMPLER_UNIT, channel_widening());
    return verdict;
}

struct verdict recorder_judge_weighted(uint32_t heap)
{
    session_refresh_if_stale();
    return verdict_of(heaps_interval(heap), SAMPLE_WEIGHTED, 0);
}

static __attribute__((cold, noinline)) void lose(uint32_t heap, uint64_t size,
                                                 struct verdict verdict)
{
    if (!(verdict.flags & SAMPLE_WEIGHTED))
        size = sampler_weight(size, heaps_interval(heap) << verdict.widening);
    blocks_count_lost_sample(heap, size, verdict.session);
}

struct recording {
    struct guard guard;
    uint32_t heap;
};

// The sample may have been sent, but the program will never have its block.
static void abandon(void *argument)
{
    const struct recording *recording = argument;

    blocks_abandon_add();
    blocks_count_lost_sample(recording->heap, 0, this_thread.session);
    scratch_abandon(argument);
    thread_set(&this_thread.is_busy, false);
}

static inline __attribute__((always_inline)) bool
record_in(struct scratch *scratch, uint32_t heap, uint64_t id, uint64_t size,
          struct verdict verdict, struct origin origin, const struct heaptap_details *details)
{
    struct stack stack = {.frames = ((struct record_sample *)scratch->record)->frames,
                          .limit = this_thread.max_depth,
                          .trail = (struct trail *)scratch->trail};
    struct sample sample = {id,   size, size,          &stack,          verdict.session,
                            heap, 0,    verdict.flags, verdict.widening};

    if (details && details->weight) {
        sample.size = details->weight;
        sample.flags |= SAMPLE_SIZED;
    }
    capture(&stack, details, origin);
    sample.tag = capture_tag(details);
    return __builtin_constant_p(heap) && heap == HEAP_MALLOC ? blocks_add_malloc(&sample)
                                                             : blocks_add(&sample);
}

static inline __attribute__((always_inline)) bool record(uint32_t heap, uint64_t id, uint64_t size,
                                                         struct verdict verdict,
                                                         struct origin origin,
                                                         const struct heaptap_details *details)
{
    struct recording recording;
    bool is_recorded = false;

    if (unlikely(!verdict.session || (this_thread.is_busy | this_thread.is_locking)))
        return false;
    recording.heap = heap;
    guard_push(&recording.guard, abandon, &recording);
    thread_set(&this_thread.is_busy, true);

    struct scratch *scratch = scratch_take(&recording);
    if (likely(scratch)) {
        is_recorded = record_in(scratch, heap, id, size, verdict, origin, details);
        scratch_return(scratch);
    }
    thread_set(&this_thread.is_busy, false);
    guard_pop(&recording.guard);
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

// What each function of the two public headers does in the primary core. A public heap id is turned
// into an index here, and each call goes to the exact heaps, to the session, or to both.
#include <errno.h>

#include "client/api/core.h"
#include "client/exact/exact.h"
#include "client/exact/findings.h"
#include "client/session/blocks.h"
#include "client/session/callbacks.h"
#include "client/session/countdown.h"
#include "client/session/fast_path.h"
#include "client/session/live_set.h"
#include "client/session/session.h"
#include "client/stream/channel.h"
#include "client/stream/journal.h"
#include "client/unwind/capture.h"
#include "client/unwind/names.h"

static bool is_open(const AHeapInfo *info)
{
    return info && !atomic_load_explicit(&info->is_registered, memory_order_relaxed);
}

static AHeapInfo *create(const char *name)
{
    AHeapInfo *info = heaps_create(name);

    session_note_heap_limit();
    return info;
}

// A registration that shares an id has no room for callbacks. It may be waiting for one to begin
// its reports.
static AHeapInfo *refuse_callback(AHeapInfo *info)
{
    if (!info || !atomic_load_explicit(&info->is_shared, memory_order_relaxed))
        return NULL;
    heaps_refuse();
    session_note_heap_limit();
    return info;
}

static AHeapInfo *set_on_enable(AHeapInfo *info, enable_callback *callback, void *data)
{
    if (!is_open(info))
        return refuse_callback(info);
    info->on_enable = callback;
    info->enable_data = data;
    return info;
}

static AHeapInfo *set_on_disable(AHeapInfo *info, disable_callback *callback, void *data)
{
    if (!is_open(info))
        return refuse_callback(info);
    info->on_disable = callback;
    info->disable_data = data;
    return info;
}

static uint32_t register_heap(AHeapInfo *info, bool is_exact)
{
    if (!info)
        return 0;

    int saved_errno = errno;
    uint32_t heap = (uint32_t)(info - heaps);
    if (is_open(info) && is_exact) {
        heaps_make_exact(heap);
        core_need_every_call();
    }
    if (!atomic_exchange_explicit(&info->is_registered, true, memory_order_acq_rel)) {
        session_add_heap(heap);
        if (info->on_enable || info->on_disable)
            callbacks_watch(heap);
    }
    errno = saved_errno;
    return heaps_public_id(heap);
}

// The index of a registered heap, or 0.
static inline __attribute__((always_inline)) uint32_t index_of(uint32_t heap_id)
{
    uint32_t heap = heaps_index(heap_id);

    return heaps_is_registered(heap) && heaps_public_id(heap) == heap_id ? heap : 0;
}

static inline void free_sample(uint32_t heap, uint64_t id)
{
    if (unlikely(live_filter_may_hold(heap, id)))
        blocks_free(heap, id);
}

static inline bool sample(uint32_t heap, uint64_t id, uint64_t size,
                          const struct heaptap_details *details, bool is_weighted,
                          struct origin origin)
{
    if (!is_weighted && fast_path_passes_at(heaps_rate(heap), size))
        return false;

    struct verdict verdict =
        is_weighted ? recorder_judge_weighted(heap) : recorder_judge(heap, size);
    if (verdict.is_sampled)
        recorder_allocate(heap, id, size, verdict, origin, details);
    return verdict.is_sampled;
}

// A frame of its own, for the walk to start from. `is_picked` is for a caller that has sampled.
static __attribute__((noinline)) int report_slowly(uint32_t heap_id, uint64_t id, uint64_t size,
                                                   const struct heaptap_details *details,
                                                   const void *caller, bool is_picked)
{
    uint32_t heap = index_of(heap_id);

    if (!heap)
        return -EINVAL;
    int result = heap == heap_id ? 0 : exact_add(heap, id, size, details, ORIGIN(caller));
    if (result < 0 && result != -EBUSY) // a signal handler's block is still the session's
        return result;
    int outcome = result < 0 ? 0 : result;
    if (outcome & EXACT_REPLACED)
        free_sample(heap, id);

    bool is_sampled =
        sample(heap, id, size, details, is_picked || (details && details->weight), ORIGIN(caller));
    if (outcome & EXACT_REACHED_LIMIT)
        exact_tell_of_limit(heap);
    KEEP_FRAME();
    return result < 0 ? result : is_sampled;
}

static int report(uint32_t heap, uint64_t id, uint64_t size, const struct heaptap_details *details,
                  const void *caller)
{
    if (heap <= LAST_PROGRAM_HEAP && !(details && details->weight) && fast_path_passes(heap, size))
        return index_of(heap) ? 0 : -EINVAL;
    return report_slowly(heap, id, size, details, caller, false);
}

static int report_sample(uint32_t heap, uint64_t id, uint64_t size, const void *caller)
{
    return report_slowly(heap, id, size, NULL, caller, true) > 0;
}

static __attribute__((noinline)) int report_countdown(struct heaptap_countdown *countdown,
                                                      uint32_t heap, uint64_t id, uint64_t size,
                                                      const struct heaptap_details *details,
                                                      const void *caller)
{
    if (!countdown || (details && details->weight))
        return -EINVAL;
    if (heap > LAST_PROGRAM_HEAP || !index_of(heap)) {
        countdown->left = -1; // an exact heap must hear of every block
        return report_slowly(heap, id, size, details, caller, false);
    }

    struct verdict verdict = countdown_judge(countdown, heap, size);
    if (verdict.is_sampled)
        recorder_allocate(heap, id, size, verdict, ORIGIN(caller), details);
    return verdict.is_sampled;
}

static __attribute__((noinline)) int free_block(uint32_t heap_id, uint64_t id,
                                                const struct heaptap_details *details,
                                                struct heaptap_block *block, const void *caller)
{
    uint32_t heap = index_of(heap_id);

    if (heap)
        free_sample(heap, id);
    if (!heap || heap == heap_id)
        return -EINVAL;

    int result = exact_remove(heap, id, details, ORIGIN(caller), block);
    KEEP_FRAME();
    return result;
}

static void retag(uint32_t heap, uint64_t id, heaptap_tag tag)
{
    if (tag && !journal_has(JOURNAL_TAGS, tag))
        return;
    if (heaps_exact_index(heap))
        exact_retag(index_of(heap), id, tag);
    blocks_retag(index_of(heap), id, tag);
}

static int free_range(uint32_t heap, uint64_t first, uint64_t last)
{
    if (!index_of(heap) || first > last)
        return -EINVAL;
    blocks_free_range(index_of(heap), first, last);
    return heaps_exact_index(heap) ? exact_remove_range(index_of(heap), first, last) : 0;
}

static void move(uint32_t heap, uint64_t from, uint64_t to)
{
    if (heaps_exact_index(heap))
        exact_move(index_of(heap), from, to);
    blocks_move(index_of(heap), from, to);
}

static int sweep(uint32_t heap, bool (*fate)(void *data, uint64_t *id), void *data)
{
    return heap <= LAST_PROGRAM_HEAP && index_of(heap) && fate ? blocks_sweep(heap, fate, data)
                                                               : -EINVAL;
}

static void set_capacity(uint32_t heap, uint64_t bytes)
{
    if (index_of(heap))
        session_set_capacity(index_of(heap), bytes);
}

static void suspend(bool suspends)
{
    if (suspends) {
        channel_note_suspension();
        this_thread.suspensions++;
    } else if (this_thread.suspensions > 0) {
        this_thread.suspensions--;
    }
}

static heaptap_tag set_tag(heaptap_tag tag)
{
    heaptap_tag old = this_thread.tag;

    this_thread.tag = journal_has(JOURNAL_TAGS, tag) ? tag : 0;
    return old;
}

static heaptap_frame_provider *set_frame_provider(heaptap_frame_provider *provider)
{
    return atomic_exchange_explicit(&frame_provider, provider, memory_order_acq_rel);
}

static heaptap_tag_provider *set_tag_provider(heaptap_tag_provider *provider)
{
    return atomic_exchange_explicit(&tag_provider, provider, memory_order_acq_rel);
}

static uint32_t stack_depth(void)
{
    session_refresh_if_stale();
    return this_thread.session ? this_thread.max_depth : 0;
}

static const uint64_t *session_epoch(void)
{
    return (const uint64_t *)&presence_page.shared.epoch;
}

static uint32_t exact_index(uint32_t heap)
{
    return heaps_exact_index(heap);
}

static int clear(uint32_t heap)
{
    blocks_free_range(heap, 0, UINT64_MAX);
    return exact_clear(heap);
}

static __attribute__((noinline)) int add_finding(uint32_t heap, const char *text,
                                                 const struct heaptap_details *details,
                                                 const void *caller)
{
    int result = exact_add_finding(heap, text, details, ORIGIN(caller));

    KEEP_FRAME();
    return result;
}

static struct detached detach(uint32_t heap, uint64_t id)
{
    return live_filter_may_hold(heap, id) ? blocks_detach(heap, id) : (struct detached){0};
}

// An exact heap forgets the block at once, so that its checks see the id's reuse as any other.
static __attribute__((noinline)) void take_block(struct reallocation *call, uint64_t id,
                                                 const void *caller)
{
    uint32_t heap = index_of(call->heap);

    call->has_block = heap != 0;
    call->sample = heap ? detach(heap, id) : (struct detached){0};
    call->is_exact = heap && heap != call->heap &&
                     exact_remove(heap, id, NULL, ORIGIN(caller), &call->block) == 0;
    KEEP_FRAME();
}

static void settle_block(const struct reallocation *call, bool is_freed)
{
    if (call->sample.session)
        blocks_settle(index_of(call->heap), call->sample, is_freed);
    if (call->is_exact && !is_freed)
        exact_put_back(index_of(call->heap), &call->block);
}

struct core own_core = {
    .size = sizeof own_core,

    .create = create,
    .on_enable = set_on_enable,
    .on_disable = set_on_disable,
    .register_heap = register_heap,
    .report = report,
    .report_sample = report_sample,
    .report_countdown = report_countdown,
    .free = free_block,

    .tag_named = names_tag,
    .tag_name = names_tag_text,
    .frame_named = names_frame,
    .describe_frame = names_describe_frame,

    .retag = retag,
    .free_range = free_range,
    .move = move,
    .sweep = sweep,
    .set_capacity = set_capacity,
    .snapshot = session_snapshot,
    .suspend = suspend,
    .set_tag = set_tag,
    .set_frame_provider = set_frame_provider,

    .exact_index = exact_index,
    .configure = exact_configure,
    .should_fail = exact_should_fail,
    .find = queries_find,
    .each_block = queries_each_block,
    .clear = clear,
    .totals = queries_totals,
    .each_tag = queries_each_tag,
    .reset_peak = queries_reset_peak,
    .exact_memory = queries_memory,
    .check_leaks = findings_check_leaks,
    .add_finding = add_finding,
    .count_findings = findings_count,

    .set_tag_provider = set_tag_provider,
    .stack_depth = stack_depth,
    .session_epoch = session_epoch,

    .join_at = session_join_at,
    .observe = session_observe,
    .forbidden_calls = system_forbidden_calls,
    .detach = detach,
    .settle = blocks_settle,

    .take_block = take_block,
    .settle_block = settle_block,
};

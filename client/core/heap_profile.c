// The functions of <heaptap/heap_profile.h>.
#include <errno.h>

#include "client/core/callbacks.h"
#include "client/core/core.h"
#include "client/core/presence.h"
#include "client/core/recorder.h"
#include "client/core/sampler.h"
#include "client/core/session.h"

static bool is_open(const AHeapInfo *info)
{
    return info && !atomic_load_explicit(&info->is_registered, memory_order_relaxed);
}

static AHeapInfo *set_on_enable(AHeapInfo *info, enable_callback *callback, void *data)
{
    if (!is_open(info))
        return NULL;
    info->on_enable = callback;
    info->enable_data = data;
    return info;
}

static AHeapInfo *set_on_disable(AHeapInfo *info, disable_callback *callback, void *data)
{
    if (!is_open(info))
        return NULL;
    info->on_disable = callback;
    info->disable_data = data;
    return info;
}

static uint32_t register_heap(AHeapInfo *info)
{
    if (!info)
        return 0;

    int saved_errno = errno;
    uint32_t heap = (uint32_t)(info - heaps);
    if (!atomic_exchange_explicit(&info->is_registered, true, memory_order_acq_rel)) {
        session_add_heap(heap);
        if (info->on_enable || info->on_disable)
            callbacks_watch(heap);
    }
    errno = saved_errno;
    return heap;
}

static __attribute__((noinline)) bool allocate(uint32_t heap, uint64_t id, uint64_t size,
                                               bool is_weighted, void *caller)
{
    const struct core *primary = atomic_load_explicit(&chosen_core, memory_order_acquire);

    if (heap > LAST_PROGRAM_HEAP || !primary)
        return false;
    if (primary != &own_core)
        return primary->allocate(heap, id, size, is_weighted, caller);

    struct verdict verdict =
        is_weighted ? recorder_judge_weighted(heap) : recorder_judge(heap, size);
    if (verdict.is_sampled)
        recorder_allocate(heap, id, size, verdict, ORIGIN(caller));
    return verdict.is_sampled;
}

static __attribute__((noinline)) void release(uint32_t heap, uint64_t id)
{
    const struct core *primary = atomic_load_explicit(&chosen_core, memory_order_acquire);

    if (primary && primary != &own_core)
        primary->free(heap, id);
    else
        recorder_free(heap, id);
}

// An unsampled block takes no lock, system call or atomic write, and about 18 instructions. In a
// copy that forwards, the epochs never agree.
static inline __attribute__((always_inline)) bool passes(uint32_t heap, uint64_t size)
{
    return heap > LAST_PROGRAM_HEAP ||
           (presence_is_unchanged() &&
            sampler_passes(&this_thread.shared_countdown, size, heaps_rate(heap)));
}

static bool allocate_forwarded(uint32_t heap, uint64_t id, uint64_t size, bool is_weighted,
                               void *caller)
{
    return (is_weighted || !passes(heap, size)) && allocate(heap, id, size, is_weighted, caller);
}

static void report_free(uint32_t heap, uint64_t id)
{
    if (heap <= LAST_PROGRAM_HEAP && unlikely(live_filter_may_hold(heap, id)))
        release(heap, id);
}

struct core own_core = {
    .size = sizeof own_core,
    .create = heaps_create,
    .on_enable = set_on_enable,
    .on_disable = set_on_disable,
    .register_heap = register_heap,
    .allocate = allocate_forwarded,
    .free = report_free,
};

AHeapInfo *AHeapInfo_create(const char *heap_name)
{
    return core_primary()->create(heap_name);
}

AHeapInfo *AHeapInfo_setEnabledCallback(AHeapInfo *info, enable_callback *callback, void *data)
{
    return core_primary()->on_enable(info, callback, data);
}

AHeapInfo *AHeapInfo_setDisabledCallback(AHeapInfo *info, disable_callback *callback, void *data)
{
    return core_primary()->on_disable(info, callback, data);
}

uint64_t AHeapProfileEnableCallbackInfo_getSamplingInterval(
    const AHeapProfileEnableCallbackInfo *session_info)
{
    return session_info ? session_info->interval : 0;
}

uint32_t AHeapProfile_registerHeap(AHeapInfo *info)
{
    return core_primary()->register_heap(info);
}

bool AHeapProfile_reportAllocation(uint32_t heap_id, uint64_t alloc_id, uint64_t size)
{
    if (likely(passes(heap_id, size)))
        return false;
    return allocate(heap_id, alloc_id, size, false, __builtin_return_address(0));
}

bool AHeapProfile_reportSample(uint32_t heap_id, uint64_t alloc_id, uint64_t size)
{
    return allocate(heap_id, alloc_id, size, true, __builtin_return_address(0));
}

void AHeapProfile_reportFree(uint32_t heap_id, uint64_t alloc_id)
{
    report_free(heap_id, alloc_id);
}

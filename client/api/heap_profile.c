// The functions of <heaptap/heap_profile.h>: the fast paths, and then the primary core.
#include "client/api/core.h"
#include "client/session/callbacks.h"
#include "client/session/fast_path.h"
#include "client/session/live_set.h"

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
    return core_primary()->register_heap(info, false);
}

static __attribute__((noinline)) bool report(uint32_t heap, uint64_t id, uint64_t size,
                                             const void *caller)
{
    return core_primary()->report(heap, id, size, NULL, caller) > 0;
}

bool AHeapProfile_reportAllocation(uint32_t heap_id, uint64_t alloc_id, uint64_t size)
{
    if (likely(fast_path_passes(heap_id, size)))
        return false;
    return report(heap_id, alloc_id, size, __builtin_return_address(0));
}

bool AHeapProfile_reportSample(uint32_t heap_id, uint64_t alloc_id, uint64_t size)
{
    return core_primary()->report_sample(heap_id, alloc_id, size, __builtin_return_address(0));
}

static __attribute__((noinline)) void report_free(uint32_t heap, uint64_t id, const void *caller)
{
    core_primary()->free(heap, id, NULL, NULL, caller);
}

void AHeapProfile_reportFree(uint32_t heap_id, uint64_t alloc_id)
{
    if (unlikely(heap_id > LAST_PROGRAM_HEAP || live_filter_may_hold(heap_id, alloc_id)))
        report_free(heap_id, alloc_id, __builtin_return_address(0));
}

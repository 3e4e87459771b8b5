// The functions of <heaptap/heap_profile.h>: the fast paths, and then the primary core.
#include "client/api/core.h"
#include "client/session/callbacks.h"
#include "client/session/fast_path.h"
#include "client/session/live_set.h"

const uint32_t *const heaptap_inline_word = (void *)&presence_page.shared.daemon_changes;
const uint64_t *const *const heaptap_inline_filter = (void *)&live_filter_for_programs;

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

static __attribute__((noinline)) uint64_t report(uint32_t heap, uint64_t id, uint64_t size,
                                                 const void *caller)
{
    return core_primary()->report(heap, id, size, NULL, caller) > 0;
}

static __attribute__((noinline)) uint64_t
report_overdrawn(uint32_t heap, uint64_t id, uint64_t size, const void *caller, uint64_t cost)
{
    sampler_give_back(&this_thread.shared_countdown, cost);
    return report(heap, id, size, caller);
}

#pragma GCC visibility push(default)
uint64_t heaptap_inline_allocated(uint32_t heap_id, uint64_t alloc_id, uint64_t size);
void heaptap_inline_freed(uint32_t heap_id, uint64_t alloc_id)
    __attribute__((alias("AHeapProfile_reportFree")));
#pragma GCC visibility pop

// fast_path_passes(), with no instruction to spare: the difference of the epochs is also the
// result.
uint64_t heaptap_inline_allocated(uint32_t heap_id, uint64_t alloc_id, uint64_t size)
{
    uint64_t change, cost;

    if (unlikely(!sampler_price(size, heaps_quick_rate(heap_id), &cost) ||
                 presence_has_changed_by(&change)))
        return report(heap_id, alloc_id, size, __builtin_return_address(0));
    if (unlikely(!sampler_pay(&this_thread.shared_countdown, cost)))
        return report_overdrawn(heap_id, alloc_id, size, __builtin_return_address(0), cost);
    return change;
}

bool AHeapProfile_reportAllocation(uint32_t heap_id, uint64_t alloc_id, uint64_t size)
{
    return unlikely(!fast_path_passes(heap_id, size)) &&
           core_primary()->report(heap_id, alloc_id, size, NULL, __builtin_return_address(0)) > 0;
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

// Uses every name that heapprofd's header declares or brings in, and includes nothing else. It is
// built as C and as C++, and never run.
#include "perfetto/heap_profile.h"

#ifdef __cplusplus
using std::imaxabs;
using std::uint32_t;
using std::uint64_t;
using std::uintptr_t;
#endif

// Under clang the qualifiers are an extension, whichever header is in use.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wnullability-extension"
#endif

static void on_enable(void *_Nullable data, const AHeapProfileEnableCallbackInfo *_Nonnull info)
{
    *(uint64_t *)data = AHeapProfileEnableCallbackInfo_getSamplingInterval(info);
}

static void on_disable(void *_Nullable data, const AHeapProfileDisableCallbackInfo *_Nonnull info)
{
    (void)info;
    *(uint64_t *)data = 0;
}

int main(void)
{
    static const char name[HEAPPROFD_HEAP_NAME_SZ] = "%" PRIu64;
    static uint64_t interval;
    AHeapInfo_EnableCallback enable = on_enable;
    AHeapInfo_DisableCallback _Nonnull disable = on_disable;
    AHeapInfo *_Nullable info = AHeapInfo_create(name);

    info = AHeapInfo_setEnabledCallback(info, enable, &interval);
    info = AHeapInfo_setDisabledCallback(info, disable, &interval);
    uint32_t heap = AHeapProfile_registerHeap(info);
    bool is_sampled = AHeapProfile_reportAllocation(heap, (uintptr_t)name, sizeof name) ||
                      AHeapProfile_reportSample(heap, UINT64_MAX, (uint64_t)imaxabs(-1));
    AHeapProfile_reportFree(heap, (uintptr_t)name);
    return is_sampled ? EXIT_SUCCESS : EXIT_FAILURE;
}

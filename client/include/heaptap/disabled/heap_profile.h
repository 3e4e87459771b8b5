/* What <heaptap/heap_profile.h> becomes under HEAPTAP_DISABLE. Include that header, not this one.
 * No heap can be made, so each function answers as it does for heap 0. */
#pragma GCC system_header

HEAPTAP_API AHeapInfo *AHeapInfo_create(const char *heap_name)
{
    return NULL;
}

HEAPTAP_API AHeapInfo *AHeapInfo_setEnabledCallback(AHeapInfo *info,
                                                    AHeapInfo_EnableCallback callback, void *data)
{
    return NULL;
}

HEAPTAP_API AHeapInfo *AHeapInfo_setDisabledCallback(AHeapInfo *info,
                                                     AHeapInfo_DisableCallback callback, void *data)
{
    return NULL;
}

HEAPTAP_API uint64_t AHeapProfileEnableCallbackInfo_getSamplingInterval(
    const AHeapProfileEnableCallbackInfo *session_info)
{
    return 0;
}

HEAPTAP_API uint32_t AHeapProfile_registerHeap(AHeapInfo *info)
{
    return 0;
}

HEAPTAP_API bool AHeapProfile_reportAllocation(uint32_t heap_id, uint64_t alloc_id, uint64_t size)
{
    return false;
}

HEAPTAP_API bool AHeapProfile_reportSample(uint32_t heap_id, uint64_t alloc_id, uint64_t size)
{
    return false;
}

HEAPTAP_API void AHeapProfile_reportFree(uint32_t heap_id, uint64_t alloc_id) {}

/* What <heaptap/heaptap.h> becomes under HEAPTAP_DISABLE. Include that header, not this one.
 * No heap can be made, so each function answers as it does for heap 0. Results are zeroed, or
 * a caller that ignores the error would be warned of reading them. */
#pragma GCC system_header

#include <errno.h>

HEAPTAP_API heaptap_tag heaptap_tag_named(const char *name)
{
    return 0;
}

HEAPTAP_API const char *heaptap_tag_name(heaptap_tag tag)
{
    return "";
}

HEAPTAP_API heaptap_frame heaptap_frame_named(const char *function, const char *file, uint32_t line)
{
    return 0;
}

HEAPTAP_API int heaptap_describe_frame(heaptap_frame frame, struct heaptap_frame_info *info)
{
    if (info)
        __builtin_memset(info, 0, sizeof *info);
    return -EINVAL;
}

HEAPTAP_API int heaptap_report(uint32_t heap, uint64_t id, uint64_t size,
                               const struct heaptap_details *details)
{
    return -EINVAL;
}

HEAPTAP_API void heaptap_begin_realloc(struct heaptap_realloc *call, uint32_t heap, uint64_t id)
{
    __builtin_memset(call, 0, sizeof *call);
}

HEAPTAP_API int heaptap_end_realloc(const struct heaptap_realloc *call, uint64_t id, uint64_t size,
                                    const struct heaptap_details *details)
{
    return -EINVAL;
}

HEAPTAP_API void heaptap_retag(uint32_t heap, uint64_t id, heaptap_tag tag) {}

HEAPTAP_API int heaptap_free_range(uint32_t heap, uint64_t first, uint64_t last)
{
    return -EINVAL;
}

HEAPTAP_API void heaptap_move(uint32_t heap, uint64_t from, uint64_t to) {}

HEAPTAP_API int heaptap_sweep(uint32_t heap, bool (*fate)(void *data, uint64_t *id), void *data)
{
    return -EINVAL;
}

HEAPTAP_API void heaptap_set_capacity(uint32_t heap, uint64_t bytes) {}

HEAPTAP_API bool heaptap_snapshot(const char *name)
{
    return false;
}

HEAPTAP_API void heaptap_suspend(void) {}

HEAPTAP_API void heaptap_resume(void) {}

HEAPTAP_API heaptap_tag heaptap_set_tag(heaptap_tag tag)
{
    return 0;
}

HEAPTAP_API heaptap_tag_provider *heaptap_set_tag_provider(heaptap_tag_provider *provider)
{
    return NULL;
}

HEAPTAP_API uint32_t heaptap_stack_depth(void)
{
    return 0;
}

HEAPTAP_API heaptap_frame_provider *heaptap_set_frame_provider(heaptap_frame_provider *provider)
{
    return NULL;
}

HEAPTAP_API int heaptap_countdown_report(struct heaptap_countdown *countdown, uint32_t heap,
                                         uint64_t id, uint64_t size,
                                         const struct heaptap_details *details)
{
    return -EINVAL;
}

HEAPTAP_API const uint64_t *heaptap_session_epoch(void)
{
    static const uint64_t constant = 0;
    return &constant;
}

HEAPTAP_API uint32_t heaptap_register_exact(AHeapInfo *info)
{
    return 0;
}

HEAPTAP_API int heaptap_configure(uint32_t heap, const struct heaptap_options *options)
{
    return -EINVAL;
}

HEAPTAP_API bool heaptap_should_fail(uint32_t heap)
{
    return false;
}

HEAPTAP_API int heaptap_find(uint32_t heap, uint64_t id, struct heaptap_block *block)
{
    if (block)
        __builtin_memset(block, 0, sizeof *block);
    return -EINVAL;
}

HEAPTAP_API int heaptap_free(uint32_t heap, uint64_t id, const struct heaptap_details *details,
                             struct heaptap_block *block)
{
    if (block)
        __builtin_memset(block, 0, sizeof *block);
    return -EINVAL;
}

HEAPTAP_API int heaptap_each_block(uint32_t heap,
                                   bool (*visit)(void *data, const struct heaptap_block *block),
                                   void *data)
{
    return -EINVAL;
}

HEAPTAP_API int heaptap_clear(uint32_t heap)
{
    return -EINVAL;
}

HEAPTAP_API int heaptap_get_totals(uint32_t heap, heaptap_tag tag, struct heaptap_totals *totals)
{
    if (totals)
        __builtin_memset(totals, 0, sizeof *totals);
    return -EINVAL;
}

HEAPTAP_API int heaptap_each_tag(uint32_t heap,
                                 bool (*visit)(void *data, heaptap_tag tag,
                                               const struct heaptap_totals *totals),
                                 void *data)
{
    return -EINVAL;
}

HEAPTAP_API int heaptap_reset_peak(uint32_t heap)
{
    return -EINVAL;
}

HEAPTAP_API uint64_t heaptap_exact_memory(void)
{
    return 0;
}

HEAPTAP_API int heaptap_check_leaks(uint32_t heap)
{
    return -EINVAL;
}

HEAPTAP_API int heaptap_add_finding(uint32_t heap, const char *text,
                                    const struct heaptap_details *details)
{
    return -EINVAL;
}

HEAPTAP_API uint64_t heaptap_count_findings(uint32_t heap)
{
    return 0;
}

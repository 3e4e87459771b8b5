// The functions of <heaptap/heaptap.h>. Each goes to the primary core (entries.c).
#include <errno.h>

#include "client/api/core.h"
#include "client/session/live_set.h"

#define CALLER __builtin_return_address(0)

// Calls an entry, or gives `missing` if the primary is from a release that lacks it.
#define FORWARD(missing, entry, ...) \
    (core_has(entry) ? core_primary()->entry(__VA_ARGS__) : (missing))

// The same for an entry that takes the index of an exact heap. Any other id gives `otherwise`.
#define ON_EXACT(otherwise, entry, heap, ...)                                      \
    (core_has(entry) && core_primary()->exact_index(heap)                          \
         ? core_primary()->entry(core_primary()->exact_index(heap), ##__VA_ARGS__) \
         : (otherwise))

heaptap_tag heaptap_tag_named(const char *name)
{
    return FORWARD(0, tag_named, name);
}

const char *heaptap_tag_name(heaptap_tag tag)
{
    return FORWARD("", tag_name, tag);
}

heaptap_frame heaptap_frame_named(const char *function, const char *file, uint32_t line)
{
    return FORWARD(0, frame_named, function, file, line);
}

int heaptap_describe_frame(heaptap_frame frame, struct heaptap_frame_info *info)
{
    return FORWARD(-ENOSYS, describe_frame, frame, info);
}

int heaptap_report(uint32_t heap, uint64_t id, uint64_t size, const struct heaptap_details *details)
{
    return core_primary()->report(heap, id, size, details, CALLER);
}

// With an older core, a failure loses the block.
void heaptap_begin_realloc(struct heaptap_realloc *call, uint32_t heap, uint64_t id)
{
    struct reallocation *state = (struct reallocation *)call;

    state->heap = heap;
    state->has_block = false;
    if (!id || likely(heap <= LAST_PROGRAM_HEAP && !live_filter_may_hold(heap, id)))
        return;
    if (core_has(settle_block))
        core_primary()->take_block(state, id, CALLER);
    else
        core_primary()->free(heap, id, NULL, NULL, CALLER);
}

int heaptap_end_realloc(const struct heaptap_realloc *call, uint64_t id, uint64_t size,
                        const struct heaptap_details *details)
{
    const struct reallocation *state = (const struct reallocation *)call;

    if (unlikely(state->has_block))
        core_primary()->settle_block(state, id || !size);
    return id ? core_primary()->report(state->heap, id, size, details, CALLER) : 0;
}

void heaptap_retag(uint32_t heap, uint64_t id, heaptap_tag tag)
{
    FORWARD((void)0, retag, heap, id, tag);
}

int heaptap_free_range(uint32_t heap, uint64_t first, uint64_t last)
{
    return FORWARD(-ENOSYS, free_range, heap, first, last);
}

void heaptap_move(uint32_t heap, uint64_t from, uint64_t to)
{
    FORWARD((void)0, move, heap, from, to);
}

int heaptap_sweep(uint32_t heap, bool (*fate)(void *data, uint64_t *id), void *data)
{
    return FORWARD(-ENOSYS, sweep, heap, fate, data);
}

void heaptap_set_capacity(uint32_t heap, uint64_t bytes)
{
    FORWARD((void)0, set_capacity, heap, bytes);
}

bool heaptap_snapshot(const char *name)
{
    return FORWARD(false, snapshot, name);
}

void heaptap_suspend(void)
{
    FORWARD((void)0, suspend, true);
}

void heaptap_resume(void)
{
    FORWARD((void)0, suspend, false);
}

heaptap_tag heaptap_set_tag(heaptap_tag tag)
{
    return FORWARD(0, set_tag, tag);
}

heaptap_frame_provider *heaptap_set_frame_provider(heaptap_frame_provider *provider)
{
    return FORWARD(NULL, set_frame_provider, provider);
}

heaptap_tag_provider *heaptap_set_tag_provider(heaptap_tag_provider *provider)
{
    return FORWARD(NULL, set_tag_provider, provider);
}

uint32_t heaptap_stack_depth(void)
{
    return FORWARD(0, stack_depth);
}

const uint64_t *heaptap_session_epoch(void)
{
    static const uint64_t constant;

    return FORWARD(&constant, session_epoch);
}

int heaptap_countdown_report(struct heaptap_countdown *countdown, uint32_t heap, uint64_t id,
                             uint64_t size, const struct heaptap_details *details)
{
    return core_primary()->report_countdown(countdown, heap, id, size, details, CALLER);
}

uint32_t heaptap_register_exact(AHeapInfo *info)
{
    return core_primary()->register_heap(info, true);
}

int heaptap_configure(uint32_t heap, const struct heaptap_options *options)
{
    return ON_EXACT(-EINVAL, configure, heap, options);
}

bool heaptap_should_fail(uint32_t heap)
{
    return ON_EXACT(false, should_fail, heap);
}

int heaptap_find(uint32_t heap, uint64_t id, struct heaptap_block *block)
{
    return ON_EXACT(-EINVAL, find, heap, id, block);
}

int heaptap_free(uint32_t heap, uint64_t id, const struct heaptap_details *details,
                 struct heaptap_block *block)
{
    return core_primary()->free(heap, id, details, block, CALLER);
}

int heaptap_each_block(uint32_t heap, block_visitor *visit, void *data)
{
    return ON_EXACT(-EINVAL, each_block, heap, visit, data);
}

int heaptap_clear(uint32_t heap)
{
    return ON_EXACT(-EINVAL, clear, heap);
}

int heaptap_get_totals(uint32_t heap, heaptap_tag tag, struct heaptap_totals *totals)
{
    return ON_EXACT(-EINVAL, totals, heap, tag, totals);
}

int heaptap_each_tag(uint32_t heap, tag_visitor *visit, void *data)
{
    return ON_EXACT(-EINVAL, each_tag, heap, visit, data);
}

int heaptap_reset_peak(uint32_t heap)
{
    return ON_EXACT(-EINVAL, reset_peak, heap);
}

uint64_t heaptap_exact_memory(void)
{
    return FORWARD(0, exact_memory);
}

int heaptap_check_leaks(uint32_t heap)
{
    return ON_EXACT(-EINVAL, check_leaks, heap);
}

int heaptap_add_finding(uint32_t heap, const char *text, const struct heaptap_details *details)
{
    return ON_EXACT(-EINVAL, add_finding, heap, text, details, CALLER);
}

uint64_t heaptap_count_findings(uint32_t heap)
{
    return ON_EXACT(0, count_findings, heap);
}

#include "client/unwind/capture.h"

#include <errno.h>

#include "client/base/scratch.h"
#include "client/loader/guard.h"
#include "client/stream/journal.h"

heaptap_frame_provider *_Atomic frame_provider;
heaptap_tag_provider *_Atomic tag_provider;

static void add_frame(struct stack *stack, heaptap_frame frame)
{
    // The daemon would drop a process that sent it a frame that does not exist.
    if (!journal_has(JOURNAL_FRAMES, frame))
        return;
    if (stack->depth < stack->limit)
        stack->frames[stack->depth++] = frame;
    else
        stack->cut = SAMPLE_TOO_DEEP;
}

void stack_add_provided(struct stack *stack, uintptr_t low, uintptr_t high)
{
    for (; stack->provided_count > 0; stack->provided++, stack->provided_count--) {
        uintptr_t marker = (uintptr_t)stack->provided->marker;
        if (marker && (marker < low || marker >= high))
            break;
        add_frame(stack, stack->provided->frame);
    }
}

static void resume(void *suspensions)
{
    this_thread.suspensions = (uint32_t)(uintptr_t)suspensions;
}

static void ask_provider(struct stack *stack, heaptap_frame_provider *provider,
                         struct scratch *scratch)
{
    struct heaptap_provided_frame *provided = (void *)scratch->record;
    uint32_t most = sizeof scratch->record / sizeof *provided;
    int saved_errno = errno;
    struct guard guard;

    if (most > stack->limit)
        most = stack->limit;
    guard_push(&guard, resume, (void *)(uintptr_t)this_thread.suspensions);
    this_thread.suspensions++;
    uint32_t count = provider(provided, most);
    this_thread.suspensions--;
    guard_pop(&guard);
    errno = saved_errno;

    stack->provided = provided;
    stack->provided_count = count < most ? count : most;
}

static void add_native_stack(struct stack *stack, struct origin origin)
{
    heaptap_frame_provider *provider = atomic_load_explicit(&frame_provider, memory_order_acquire);
    struct stack rest = {.frames = stack->frames + stack->depth,
                         .limit = stack->limit - stack->depth};
    struct guard guard;

    guard_push(&guard, scratch_abandon, &guard);
    struct scratch *scratch = provider ? scratch_find(&guard) : NULL;
    if (scratch)
        ask_provider(&rest, provider, scratch);
    stack_capture(&rest, origin);
    stack_add_provided(&rest, 0, UINTPTR_MAX); // those whose markers were never passed
    if (scratch)
        scratch_return(scratch);
    guard_pop(&guard);
    stack->depth += rest.depth;
    stack->cut = rest.cut;
}

void capture_slowly(struct stack *stack, const struct heaptap_details *details,
                    struct origin origin)
{
    stack->trail = NULL;
    for (uint32_t i = 0; details && details->frames && i < details->frame_count && !stack->cut; i++)
        add_frame(stack, details->frames[i]);

    if (details && details->frames_only)
        return;
    if (details && details->caller)
        origin.caller = details->caller;
    if (stack->depth < stack->limit)
        add_native_stack(stack, origin);
    else
        stack->cut = SAMPLE_TOO_DEEP;
}

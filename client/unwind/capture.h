// Puts a whole stack together: the frames that a report names, then the native stack with a
// runtime's frames among it.
#pragma once

#include <heaptap/heaptap.h>
#include <stdatomic.h>

#include "client/base/thread.h"
#include "client/stream/journal.h"
#include "client/unwind/stack.h"

extern HIDDEN heaptap_frame_provider *_Atomic frame_provider; // released when set
extern HIDDEN heaptap_tag_provider *_Atomic tag_provider;     // likewise

void capture_slowly(struct stack *stack, const struct heaptap_details *details,
                    struct origin origin);

// `details` may be NULL.
static inline void capture(struct stack *stack, const struct heaptap_details *details,
                           struct origin origin)
{
    if (likely(!details && !atomic_load_explicit(&frame_provider, memory_order_relaxed)))
        stack_capture(stack, origin);
    else
        capture_slowly(stack, details, origin);
}

// The tag of a block: the report's, or else the provider's, or else the thread's.
static inline heaptap_tag capture_tag(const struct heaptap_details *details)
{
    if (details && journal_has(JOURNAL_TAGS, details->tag))
        return details->tag;

    heaptap_tag_provider *provider = atomic_load_explicit(&tag_provider, memory_order_acquire);
    if (likely(!provider))
        return this_thread.tag;

    heaptap_tag tag = provider(this_thread.tag);
    return journal_has(JOURNAL_TAGS, tag) ? tag : 0;
}

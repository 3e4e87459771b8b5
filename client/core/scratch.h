// Buffers in which samples are put together. A stack of frames is too big for the caller's own
// stack, which may be a fiber's, and too big for thread-local storage.
#pragma once

#include "client/core/thread.h"

// There are as many as threads were ever sampling at once, and they are never freed.
struct scratch {
    _Atomic bool is_taken; // acquired by scratch_take(), released by scratch_return()
    struct scratch *next;
    _Alignas(max_align_t) char record[MAX_RECORD_SIZE - 16];
};

struct scratch *scratch_find(void);

// NULL if there is no memory.
static inline struct scratch *scratch_take(void)
{
    struct scratch *last = this_thread.scratch;

    if (likely(last && !atomic_exchange_explicit(&last->is_taken, true, memory_order_acquire)))
        return last;
    return this_thread.scratch = scratch_find();
}

static inline void scratch_return(struct scratch *scratch)
{
    atomic_store_explicit(&scratch->is_taken, false, memory_order_release);
}

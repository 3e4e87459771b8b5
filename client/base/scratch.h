// Buffers in which samples are put together. A stack of frames is too big for the caller's own
// stack, which may be a fiber's, and too big for thread-local storage.
#pragma once

#include "client/base/pages.h"
#include "client/base/thread.h"

// There are as many as threads were ever sampling at once, and they are never freed.
struct scratch {
    _Atomic bool is_taken; // acquired by scratch_try(), released by scratch_return()
    struct scratch *next;
    _Alignas(max_align_t) char record[MAX_RECORD_SIZE - 16];
};

struct scratch *scratch_find(void);

// With one thread, a signal handler that comes between the two steps returns what it takes.
static inline bool scratch_try(struct scratch *scratch)
{
    if (!system_has_one_thread())
        return !atomic_exchange_explicit(&scratch->is_taken, true, memory_order_acquire);
    if (atomic_load_explicit(&scratch->is_taken, memory_order_relaxed))
        return false;
    atomic_store_explicit(&scratch->is_taken, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

// NULL if there is no memory.
static inline struct scratch *scratch_take(void)
{
    struct scratch *last = this_thread.scratch;

    if (likely(last && scratch_try(last)))
        return last;
    return this_thread.scratch = scratch_find();
}

// For a guard, whose argument is a buffer or NULL.
void scratch_abandon(void *scratch);

static inline void scratch_return(struct scratch *scratch)
{
    atomic_store_explicit(&scratch->is_taken, false, memory_order_release);
}

// Buffers in which samples are put together. A stack of frames is too big for the caller's own
// stack, which may be a fiber's, and too big for thread-local storage.
#pragma once

#include "client/base/pages.h"
#include "client/base/thread.h"

enum { SCRATCH_TRAIL_SIZE = 48 << 10 };

// They are never freed. The first threads each get one of their own, and later ones share those.
// There are more only if more are needed at once.
struct scratch {
    const void *_Atomic holder; // or NULL; acquired by scratch_try(), released by scratch_return()
    struct scratch *next;
    _Alignas(max_align_t) char record[MAX_RECORD_SIZE - 16];
    _Alignas(max_align_t) char trail[SCRATCH_TRAIL_SIZE]; // see unwind/trail.h; it starts zeroed
};

// `holder` is any address in the caller's frame. These two return NULL if there is no memory.
struct scratch *scratch_find(const void *holder);
struct scratch *scratch_adopt(const void *holder);

// With one thread, a signal handler that comes between the two steps returns what it takes.
static inline bool scratch_try(struct scratch *scratch, const void *holder)
{
    const void *none = NULL;

    if (!system_has_one_thread())
        return atomic_compare_exchange_strong_explicit(&scratch->holder, &none, holder,
                                                       memory_order_acquire, memory_order_relaxed);
    if (atomic_load_explicit(&scratch->holder, memory_order_relaxed))
        return false;
    atomic_store_explicit(&scratch->holder, holder, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

// As scratch_find(), but gives the thread the one that it had last, if it can.
static inline struct scratch *scratch_take(const void *holder)
{
    struct scratch *last = this_thread.scratch;

    return likely(last && scratch_try(last, holder)) ? last : scratch_adopt(holder);
}

// For a guard that was pushed before the buffer was taken: returns whichever the holder has.
void scratch_abandon(void *holder);

static inline void scratch_return(struct scratch *scratch)
{
    atomic_store_explicit(&scratch->holder, NULL, memory_order_release);
}

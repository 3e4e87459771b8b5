// Cleans up after a function that a signal handler leaves by siglongjmp(), or that is cancelled.
//
// glibc keeps a list of cleanup buffers for each thread, and runs those in the frames that a jump
// passes over. _pthread_cleanup_push() adds to that list, but every sample needs this, so the
// list's head is found once and then written directly.
#pragma once

#include <pthread.h>

#include "client/base/thread.h"

struct guard {
    struct _pthread_cleanup_buffer buffer;
};

// From a spare word of the thread's to the list's head. While that is not known, it is 0.
extern HIDDEN uintptr_t guard_list_offset;

// Call it once, at start-up.
void guard_start(void);

static inline struct _pthread_cleanup_buffer **guard_list(void)
{
    return (void *)((uintptr_t)&this_thread.spare_guard_list + guard_list_offset);
}

// `guard` must lie in the caller's frame. `clean_up` gets its argument if the frame is abandoned.
static inline void guard_push(struct guard *guard, void (*clean_up)(void *), void *argument)
{
    struct _pthread_cleanup_buffer **list = guard_list();

    guard->buffer.__routine = clean_up;
    guard->buffer.__arg = argument;
    guard->buffer.__prev = *list;
    atomic_signal_fence(memory_order_seq_cst);
    *list = &guard->buffer;
    atomic_signal_fence(memory_order_seq_cst);
}

static inline void guard_pop(const struct guard *guard)
{
    atomic_signal_fence(memory_order_seq_cst);
    *guard_list() = guard->buffer.__prev;
    atomic_signal_fence(memory_order_seq_cst);
}

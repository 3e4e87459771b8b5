// A mutex whose wait is bounded. Its holder may be suspended by a garbage collector's signal, or
// have been left behind by fork(), and the program must not hang on our account.
// docs/architecture.md gives the order in which the locks are taken.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "client/base/clock.h"

enum lock_state {
    LOCK_FREE,
    LOCK_HELD,
    LOCK_AWAITED,
    LOCK_STUCK, // a waiter gave up, so nobody waits again until it is released
    LOCK_STATE_MASK = 7,
};

// The holder's thread pointer plus the state, or 0. It is acquired on taking the lock and released
// on leaving it. Its low half is the futex.
struct lock {
    _Atomic uintptr_t word;
};

bool lock_wait(struct lock *lock, uint64_t timeout);
void lock_wake(struct lock *lock);

static inline uintptr_t lock_word(enum lock_state state)
{
    return (uintptr_t)__builtin_thread_pointer() + state;
}

static inline uintptr_t lock_peek(const struct lock *lock)
{
    return atomic_load_explicit(&lock->word, memory_order_relaxed);
}

static inline bool lock_is_mine(const struct lock *lock)
{
    return (lock_peek(lock) & ~(uintptr_t)LOCK_STATE_MASK) == lock_word(LOCK_FREE);
}

// Returns false if the lock did not come free in about `timeout` nanoseconds.
//
// An atomic exchange waits for every earlier store, and the ring's are slow. So a process with one
// thread does without, as glibc's malloc does; only its signal handlers have to see the order.
static inline bool lock_acquire(struct lock *lock, uint64_t timeout)
{
    uintptr_t expected = 0;

    if (likely(system_has_one_thread()) && likely(lock_peek(lock) == 0)) {
        atomic_store_explicit(&lock->word, lock_word(LOCK_HELD), memory_order_relaxed);
        atomic_signal_fence(memory_order_seq_cst);
        return true;
    }
    return likely(atomic_compare_exchange_strong_explicit(
               &lock->word, &expected, lock_word(LOCK_HELD), memory_order_acquire,
               memory_order_relaxed)) ||
           lock_wait(lock, timeout);
}

// A store does not wait for the earlier ones. It can overwrite the mark of a thread that begins to
// wait just then, so a waiter looks again soon.
static inline void lock_release(struct lock *lock)
{
    bool is_awaited = (lock_peek(lock) & LOCK_STATE_MASK) != LOCK_HELD;

    atomic_store_explicit(&lock->word, 0, memory_order_release);
    if (unlikely(is_awaited))
        lock_wake(lock);
}

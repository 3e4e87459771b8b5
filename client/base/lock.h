// A mutex whose wait is bounded. Its holder may be suspended by a garbage collector's signal, or
// have left through longjmp() or fork(), and the program must not hang on our account.
// docs/architecture.md gives the order in which the locks are taken.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "client/base/clock.h"

enum lock_state {
    LOCK_FREE,
    LOCK_HELD,
    LOCK_HELD_ALONE, // taken while the process had one thread, and nobody has waited since
    LOCK_AWAITED,
    LOCK_STUCK, // a waiter gave up, so nobody waits again until it is released
};

struct lock {
    _Atomic uint32_t state; // acquired on taking the lock, released on leaving it
};

bool lock_wait(struct lock *lock, uint64_t timeout);
void lock_wake(struct lock *lock);

// Returns false if the lock did not come free in about `timeout` nanoseconds.
//
// An atomic exchange waits for every earlier store, and the ring's are slow. So a process with one
// thread does without, as glibc's malloc does; only its signal handlers have to see the order.
static inline bool lock_acquire(struct lock *lock, uint64_t timeout)
{
    uint32_t expected = LOCK_FREE;

    if (likely(system_has_one_thread()) &&
        likely(atomic_load_explicit(&lock->state, memory_order_relaxed) == LOCK_FREE)) {
        atomic_store_explicit(&lock->state, LOCK_HELD_ALONE, memory_order_relaxed);
        atomic_signal_fence(memory_order_seq_cst);
        return true;
    }
    return likely(atomic_compare_exchange_strong_explicit(
               &lock->state, &expected, LOCK_HELD, memory_order_acquire, memory_order_relaxed)) ||
           lock_wait(lock, timeout);
}

// If a lone holder starts a thread, which begins to wait just between this load and the store, that
// thread sleeps one LONGEST_STEP too long.
static inline void lock_release(struct lock *lock)
{
    if (likely(atomic_load_explicit(&lock->state, memory_order_relaxed) == LOCK_HELD_ALONE))
        atomic_store_explicit(&lock->state, LOCK_FREE, memory_order_release);
    else if (unlikely(atomic_exchange_explicit(&lock->state, LOCK_FREE, memory_order_release) !=
                      LOCK_HELD))
        lock_wake(lock);
}

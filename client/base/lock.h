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
    LOCK_HELD_ALONE, // taken while the process had one thread, and nobody has waited since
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
        atomic_store_explicit(&lock->word, lock_word(LOCK_HELD_ALONE), memory_order_relaxed);
        atomic_signal_fence(memory_order_seq_cst);
        return true;
    }
    return likely(atomic_compare_exchange_strong_explicit(
               &lock->word, &expected, lock_word(LOCK_HELD), memory_order_acquire,
               memory_order_relaxed)) ||
           lock_wait(lock, timeout);
}

// If a lone holder starts a thread, which begins to wait just between this load and the store, that
// thread sleeps one LONGEST_STEP too long.
static inline void lock_release(struct lock *lock)
{
    if (likely(lock_peek(lock) == lock_word(LOCK_HELD_ALONE)))
        atomic_store_explicit(&lock->word, 0, memory_order_release);
    else if (unlikely(atomic_exchange_explicit(&lock->word, 0, memory_order_release) !=
                      lock_word(LOCK_HELD)))
        lock_wake(lock);
}

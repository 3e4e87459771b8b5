#include "client/base/lock.h"

#include <linux/futex.h>

// Each look takes the lock's cache line from its holder, so the pauses between them grow.
enum { FIRST_PAUSES = 2, LAST_PAUSES = 256 };

static bool change(struct lock *lock, uint32_t from, uint32_t to)
{
    return atomic_compare_exchange_strong_explicit(&lock->state, &from, to, memory_order_acquire,
                                                   memory_order_relaxed);
}

static uint32_t peek(struct lock *lock)
{
    return atomic_load_explicit(&lock->state, memory_order_relaxed);
}

static void relax(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("");
#endif
}

static bool spin(struct lock *lock)
{
    for (int pauses = FIRST_PAUSES; pauses <= LAST_PAUSES && peek(lock) != LOCK_STUCK;
         pauses *= 2) {
        for (int i = 0; i < pauses; i++)
            relax();
        if (peek(lock) == LOCK_FREE && change(lock, LOCK_FREE, LOCK_HELD))
            return true;
    }
    return false;
}

// Returns the time that the wait used up: none if a release ended it, since that is progress.
static uint64_t sleep_on(struct lock *lock)
{
    struct timespec slice = clock_duration(LONGEST_STEP);
    uint64_t start = clock_now();

    if (system_call(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, LOCK_AWAITED, &slice) == 0)
        return 0;
    return clock_waited_since(start);
}

bool lock_wait(struct lock *lock, uint64_t timeout)
{
    if (spin(lock))
        return true;

    for (uint64_t waited = 0;;) {
        uint32_t state = peek(lock);
        if (state == LOCK_FREE) {
            // Others may still be asleep, and the next release must wake one.
            if (change(lock, LOCK_FREE, LOCK_AWAITED))
                return true;
        } else if (state == LOCK_STUCK || (waited >= timeout && change(lock, state, LOCK_STUCK))) {
            return false;
        } else if (state == LOCK_AWAITED || change(lock, state, LOCK_AWAITED)) {
            waited += sleep_on(lock);
        }
    }
}

void lock_wake(struct lock *lock)
{
    system_call(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1);
}

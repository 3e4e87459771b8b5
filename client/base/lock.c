#include "client/base/lock.h"

#include <linux/futex.h>

// Each look takes the lock's cache line from its holder, so the pauses between them grow.
enum { FIRST_PAUSES = 2, LAST_PAUSES = 256 };

static bool change(struct lock *lock, uintptr_t from, uintptr_t to)
{
    return atomic_compare_exchange_strong_explicit(&lock->word, &from, to, memory_order_acquire,
                                                   memory_order_relaxed);
}

static bool is_stuck(uintptr_t word)
{
    return (word & LOCK_STATE_MASK) == LOCK_STUCK;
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
    for (int pauses = FIRST_PAUSES; pauses <= LAST_PAUSES && !is_stuck(lock_peek(lock));
         pauses *= 2) {
        for (int i = 0; i < pauses; i++)
            relax();
        if (lock_peek(lock) == 0 && change(lock, 0, lock_word(LOCK_HELD)))
            return true;
    }
    return false;
}

// Returns the time that the wait used up: none if a release ended it, since that is progress.
static uint64_t sleep_on(struct lock *lock, uintptr_t word, uint64_t waited)
{
    const uint64_t first_step = MILLISECONDS(1) / 4;
    struct timespec slice =
        clock_duration(waited + first_step < LONGEST_STEP ? waited + first_step : LONGEST_STEP);
    uint64_t start = clock_now();

    if (system_call(SYS_futex, &lock->word, FUTEX_WAIT_PRIVATE, (uint32_t)word, &slice) == 0)
        return 0;
    return clock_waited_since(start);
}

bool lock_wait(struct lock *lock, uint64_t timeout)
{
    if (spin(lock))
        return true;

    for (uint64_t waited = 0;;) {
        uintptr_t word = lock_peek(lock);
        uintptr_t holder = word & ~(uintptr_t)LOCK_STATE_MASK;
        if (word == 0) {
            // Others may still be asleep, and the next release must wake one.
            if (change(lock, 0, lock_word(LOCK_AWAITED)))
                return true;
        } else if (is_stuck(word) ||
                   (waited >= timeout && change(lock, word, holder + LOCK_STUCK))) {
            return false;
        } else if (word == holder + LOCK_AWAITED || change(lock, word, holder + LOCK_AWAITED)) {
            waited += sleep_on(lock, holder + LOCK_AWAITED, waited);
        }
    }
}

void lock_wake(struct lock *lock)
{
    system_call(SYS_futex, &lock->word, FUTEX_WAKE_PRIVATE, 1);
}

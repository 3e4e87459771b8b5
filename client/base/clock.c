#include "client/base/clock.h"

#include <linux/futex.h>

const struct clock *_Atomic clock_in_use;

// The coarse clock lags by up to a tick, and must not take the time back. Relaxed.
static _Atomic uint64_t last_exact_time;

static uint64_t ask_for_exact_time(void)
{
    struct timespec now = {0};

    if (system_call(SYS_clock_gettime, CLOCK_MONOTONIC, &now) < 0)
        return 0;
    atomic_store_explicit(&last_exact_time, clock_nanoseconds(now), memory_order_relaxed);
    return clock_nanoseconds(now);
}

// The C library answers for the coarse clock from memory, with neither the counter nor a call.
static uint64_t ask_kernel(void)
{
    uint64_t exact = ask_for_exact_time();
    struct timespec coarse = {0};

    if (exact)
        return exact;
    exact = atomic_load_explicit(&last_exact_time, memory_order_relaxed);
    clock_gettime(CLOCK_MONOTONIC_COARSE, &coarse);
    return clock_nanoseconds(coarse) > exact ? clock_nanoseconds(coarse) : exact;
}

// Sandboxes allow futex() more often than any other way to sleep.
static void sleep_in_kernel(uint64_t nanoseconds)
{
    struct timespec duration = clock_duration(nanoseconds);
    uint32_t never_changed = 0;

    system_call(SYS_futex, &never_changed, FUTEX_WAIT_PRIVATE, 0, &duration);
}

static const struct clock KERNEL_CLOCK = {ask_kernel, sleep_in_kernel};

void clock_avoid_counter(void)
{
    ask_for_exact_time();
    clock_use(&KERNEL_CLOCK);
}

static uint64_t ask_libc(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return clock_nanoseconds(now);
}

uint64_t clock_now(void)
{
    const struct clock *clock = atomic_load_explicit(&clock_in_use, memory_order_relaxed);
    return unlikely(clock) ? clock->now() : ask_libc();
}

uint64_t clock_random(void)
{
    return (clock_now() ^ (uint64_t)system_call(SYS_gettid) << 40) * 0x9e3779b97f4a7c15;
}

uint64_t clock_waited_since(uint64_t start)
{
    uint64_t spent = clock_now() - start;
    return spent < LONGEST_STEP ? spent : LONGEST_STEP;
}

uint64_t clock_wait(uint64_t nanoseconds)
{
    const struct clock *clock = atomic_load_explicit(&clock_in_use, memory_order_relaxed);
    uint64_t start = clock_now();

    (clock ? clock : &KERNEL_CLOCK)->sleep(nanoseconds);
    return clock_waited_since(start);
}

#include "client/base/clock.h"

const struct clock *_Atomic clock_in_use;

static uint64_t ask_kernel(void)
{
    struct timespec now = {0};

    system_call(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    return clock_nanoseconds(now);
}

static void sleep_in_kernel(uint64_t nanoseconds)
{
    struct timespec duration = clock_duration(nanoseconds);
    system_call(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &duration);
}

const struct clock KERNEL_CLOCK = {ask_kernel, sleep_in_kernel};

uint64_t clock_now(void)
{
    const struct clock *clock = atomic_load_explicit(&clock_in_use, memory_order_relaxed);
    return unlikely(clock) ? clock->now() : clock_ask_libc();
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

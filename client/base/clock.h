// The monotonic clock, in nanoseconds, and the steps of a bounded wait.
#pragma once

#include <time.h>

#include "client/base/system.h"

#define MILLISECONDS(count) (UINT64_C(1000000) * (count))

struct clock {
    uint64_t (*now)(void);
    void (*sleep)(uint64_t nanoseconds);
};

// NULL for the C library's clock. Relaxed: it matters only to the thread that set it, and to those
// that it starts afterwards.
extern HIDDEN const struct clock *_Atomic clock_in_use;

static inline void clock_use(const struct clock *clock)
{
    atomic_store_explicit(&clock_in_use, clock, memory_order_relaxed);
}

// From now on the cycle counter is not read. It can be made to fault, and the C library reads it.
void clock_avoid_counter(void);

static inline uint64_t clock_nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * MILLISECONDS(1000) + (uint64_t)time.tv_nsec;
}

uint64_t clock_now(void);

// A number that differs between calls and between threads. It is no secret.
uint64_t clock_random(void);

#ifdef __x86_64__
enum { HAS_CYCLE_COUNTER = true };

// The cycle counter is several times quicker to read than the clock. With `is_ordered` it is read
// only after all earlier instructions, as it must be if other threads' readings are compared to it.
static inline uint64_t clock_ticks(bool is_ordered)
{
    if (is_ordered)
        __asm__ volatile("lfence");
    return __builtin_ia32_rdtsc();
}
#else
enum { HAS_CYCLE_COUNTER = false };

static inline uint64_t clock_ticks(bool is_ordered)
{
    (void)is_ordered;
    return 0;
}
#endif

// What a wait that began at `start` takes out of a timeout. It is capped, so that the time a
// process spends stopped, as by Ctrl-Z, counts for little. So wait in steps of at most
// LONGEST_STEP.
#define LONGEST_STEP MILLISECONDS(50)
uint64_t clock_waited_since(uint64_t start);

// Returns the same for this sleep.
uint64_t clock_wait(uint64_t nanoseconds);

static inline struct timespec clock_duration(uint64_t nanoseconds)
{
    return (struct timespec){(time_t)(nanoseconds / MILLISECONDS(1000)),
                             (long)(nanoseconds % MILLISECONDS(1000))};
}

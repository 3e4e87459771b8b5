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

static inline uint64_t clock_ask_libc(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return clock_nanoseconds(now);
}

uint64_t clock_now(void);

// A number that differs between calls and between threads. It is no secret.
uint64_t clock_random(void);

// The last reading of the clock. Its owner does the locking.
struct clock_reading {
    uint64_t time, ticks;
};

// The time, to within a few microseconds. The cycle counter is several times quicker to read than
// the clock, and tells when the last reading will still do.
static inline uint64_t clock_now_roughly(struct clock_reading *last)
{
    if (unlikely(atomic_load_explicit(&clock_in_use, memory_order_relaxed)))
        return clock_now();

#ifdef __x86_64__
    enum { FRESH_TICKS = 4096 };
    uint64_t ticks = __builtin_ia32_rdtsc();

    if (ticks - last->ticks < FRESH_TICKS)
        return last->time;
    last->ticks = ticks;
#endif
    return last->time = clock_ask_libc();
}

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

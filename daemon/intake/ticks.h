// The processor's cycle counter, in which clients may give their times, since it is quick to read.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Whether the kernel has found that it runs evenly, and alike on all cores.
bool ticks_are_steady(void);

// One moment by the counter and by a clock, and the nanoseconds in a tick.
struct tick_scale {
    uint64_t ticks, time;
    double per_tick;
};

// The present, with the time of units_now(). Call it only if they are steady, and on one thread.
struct tick_scale ticks_read(void);

// Records are read soon after they are written, so the rate need not be exact.
static inline uint64_t ticks_to_time(const struct tick_scale *scale, uint64_t ticks)
{
    const double most_ahead = 1e9;
    double age = (double)(int64_t)(scale->ticks - ticks) * scale->per_tick;

    if (age < -most_ahead)
        return scale->time;
    return age < (double)scale->time ? scale->time - (uint64_t)(int64_t)age : 0;
}

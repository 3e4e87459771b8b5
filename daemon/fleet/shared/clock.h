// The time of day, for the profiles of a daemon that outlives steps of the clock and suspensions.
#pragma once

#include <time.h>

#include "daemon/base/units.h"

// A moment on the monotonic clock as nanoseconds since 1970, by the way that the clock is set now.
static inline uint64_t clock_time_of_day(uint64_t moment)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec - (units_now() - moment);
}

// For tests that compare a module with a plain model over many random steps.
#pragma once

#include <stdint.h>
#include <stdlib.h>

#include "test/unit/unit.h"

// ck_assert() makes a system call each time that it passes, which is too slow for an inner loop.
#define expect(condition)                           \
    do {                                            \
        if (!(condition))                           \
            ck_abort_msg("failed: %s", #condition); \
    } while (0)

// Seed it with srandom(). random() gives 31 bits.
static inline uint32_t random_below(uint64_t bound)
{
    return (uint32_t)((uint64_t)random() * bound >> 31);
}

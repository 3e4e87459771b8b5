// Running out of memory, for the tests of libheaptap-memtrack.
#pragma once

#include <sys/resource.h>

#include "scenario.h"

// From now on no mapping can be made or grown, except the stack.
static inline void starve(void)
{
    REQUIRE(setrlimit(RLIMIT_DATA, &(struct rlimit){1, 1}) == 0);
}

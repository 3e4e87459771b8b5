// Short sleeps between the system calls that take a process's mmap lock.
//
// A reader that takes the lock again at once gets in ahead of a writer that it has just woken. One
// that never sleeps is also preempted at the end of each time slice, often while it holds the lock.
#pragma once

#include <stdint.h>
#include <time.h>

struct pace {
    uint64_t nanoseconds; // of work since the last sleep
};

// Call it before each, with a rough idea of how long that will take.
static inline void pace_add(struct pace *pace, uint64_t nanoseconds)
{
    enum { BETWEEN_SLEEPS = 300000 };

    if (pace->nanoseconds >= BETWEEN_SLEEPS) {
        nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
        pace->nanoseconds = 0;
    }
    pace->nanoseconds += nanoseconds;
}

// Pointers that a process has left with the kernel, and may have no other copy of.
#pragma once

#include "daemon/leaks/scan.h"

struct kernel_roots {
    ARRAY(int) epoll_sets, rings; // its descriptors
    ARRAY(uint64_t) of_epoll, of_timers;
};

// The first takes time in proportion to its descriptors, and so comes before the process is
// stopped. The second casts doubt on the scan if there are pointers that the kernel does not show.
void kernel_roots_prepare(struct kernel_roots *roots, pid_t pid);
void kernel_roots_read(struct kernel_roots *roots, struct scan *scan);

void kernel_roots_free(struct kernel_roots *roots);

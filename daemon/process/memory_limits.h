// How much memory this process may use. No limit is a huge number.
#pragma once

#include <stdint.h>

// The lower of its own limits on address space and on data.
uint64_t memory_limits_own(void);

// What it shares with other processes: the least that the machine and any of its cgroups allow.
struct shared_memory_limit {
    uint64_t total;
    uint64_t available; // counting the file cache, which the kernel would give up
};

struct shared_memory_limit memory_limits_shared(void);

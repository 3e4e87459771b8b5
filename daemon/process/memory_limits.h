// How much memory this process may use. No limit is a huge number.
#pragma once

#include <stdint.h>
#include <sys/types.h>

// The lower of its own limits on address space and on data.
uint64_t memory_limits_own(void);

// What it shares with other processes: the least that the machine and any of its cgroups allow.
struct shared_memory_limit {
    uint64_t total;
    uint64_t available; // counting the file cache, which the kernel would give up
};

struct shared_memory_limit memory_limits_shared(void);

// The same for another process.
struct shared_memory_limit memory_limits_of(pid_t pid);

// What may still be mapped, where the kernel does not overcommit.
uint64_t memory_limits_uncommitted(void);

// How many more threads and processes a process's cgroups allow.
uint64_t memory_limits_tasks_left(pid_t pid);

// What a process uses, by the kernel's counters. Sizes are in bytes, and anything unknown is 0.
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct usage {
    uint64_t resident;
    uint64_t anonymous; // the part of that which files and shared memory do not make up
    uint64_t swapped;
};

struct usage usage_read(pid_t pid);

// Only the resident size, which costs less.
uint64_t usage_rss(pid_t pid);

// The CPU time that its threads have used, in nanoseconds. This costs far less than the others.
uint64_t usage_cpu_time(pid_t pid);

// The proportional set size. This takes time in proportion to the RSS.
uint64_t usage_pss(pid_t pid, uint64_t *rss);

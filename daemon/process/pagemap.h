// Which of a process's pages are resident. Asking faults nothing in.
#pragma once

#include <stdint.h>
#include <sys/types.h>

// Returns a descriptor, or a negative errno.
int pagemap_open(pid_t pid);

struct resident_bytes {
    uint64_t all, anonymous;
};

// Adds the resident pages that hold a range of addresses.
void pagemap_count_resident(int pagemap, uint64_t start, uint64_t size, struct resident_bytes *sum);

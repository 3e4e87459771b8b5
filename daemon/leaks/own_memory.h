// Reads from a stopped process which memory is heaptap's own. The session's list will not do: a
// table may have moved since, and the program may have been given its addresses.
#pragma once

#include "daemon/inspect/space.h"

struct own_memory {
    int memory;
    uint64_t status; // the address of the process's `struct ring_status`, or 0
};

// It comes before the stop. `listed` is tidy.
void own_memory_open(struct own_memory *own, pid_t thread, const range_list *listed);
void own_memory_close(struct own_memory *own);

// Replaces the ranges with tidy ones. False, and they stay, if the process is no longer the program
// that was listed, or may not be read.
bool own_memory_read(const struct own_memory *own, range_list *ranges);

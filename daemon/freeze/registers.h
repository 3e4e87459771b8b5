// What a stopped thread holds outside memory.
#pragma once

#include "daemon/freeze/freeze.h"

// Fills in a thread whose id is set, leaving out words that are zero. False if it has been killed.
bool registers_read(struct frozen_thread *thread);

// False for a thread that runs none of the program's code, such as a worker of io_uring, or the
// parent of a copy.
static inline bool registers_have_stack(uint64_t stack_pointer)
{
    return stack_pointer >= 4096;
}

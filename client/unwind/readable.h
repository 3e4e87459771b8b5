// Which memory a walk may read. Wrong or missing unwind data can point anywhere.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "client/base/thread.h"

// Addresses from `low` up to `high` can be read. It holds for one walk.
struct readable {
    uintptr_t low, high;
};

// Moves or extends the range to include the word at `address`. False if that cannot be read.
bool readable_extend(struct readable *range, uintptr_t address);

static inline bool readable_cover(struct readable *range, uintptr_t address)
{
    return address % sizeof address == 0 &&
           ((address >= range->low && address < range->high) || readable_extend(range, address));
}

static inline bool readable_load(struct readable *range, uintptr_t address, uintptr_t *value)
{
    if (!readable_cover(range, address))
        return false;
    *value = *(const uintptr_t *)address;
    return true;
}

// Code with no unwind data may still keep a frame pointer. One that is not just above the stack
// pointer is taken for data.
static inline bool readable_may_be_frame(uintptr_t frame_pointer, uintptr_t stack_pointer)
{
    enum { REACH = 16384 };
    return frame_pointer - stack_pointer <= REACH;
}

// What is known already of this thread's own stack.
static inline struct readable readable_own_stack(void)
{
    return (struct readable){this_thread.stack_low, this_thread.stack_high};
}

// Whether `address` is where the kernel left the main thread's stack, so that it has no caller.
bool readable_is_process_entry(uintptr_t address);

// Runs the slow parts of a walk, which read unwind data: on one thread at a time, with signals
// blocked, on a stack of their own.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Says whether steps can be taken. Call it from the constructor: it may allocate.
bool unwinder_start(void);

// Whether this is where the function given to makecontext() returns to. The unwind data of the byte
// before it is another function's.
bool unwinder_is_fiber_entry(uintptr_t return_address);

// Runs `job` under the unwinder's lock. False if the lock could not be had, or a sandbox forbids
// it.
bool unwinder_run(void (*job)(void *argument), void *argument);

// Keep the jobs' state whole across fork().
void unwinder_before_fork(void);
void unwinder_after_fork(void);

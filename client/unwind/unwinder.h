// libunwind, kept at arm's length.
//
// It is loaded privately, because linking it would replace the C++ runtime's _Unwind_* functions.
// Only its remote API is used, with our own way to find unwind tables, because its local one takes
// the loader's lock. It runs on one thread at a time, with signals blocked, on a stack of its own.
#pragma once

#include <libunwind.h>
#include <stdbool.h>
#include <stdint.h>

// What libunwind steps through: the real thread, or made-up registers.
struct unwind_target {
    bool (*read_register)(struct unwind_target *target, int number, uintptr_t *value);
    // For addresses outside the module whose unwind data is being read.
    bool (*read_memory)(struct unwind_target *target, uintptr_t address, uintptr_t *value);

    // Kept by the functions here.
    unw_cursor_t cursor;
    uintptr_t module_start, module_end;
    bool has_unwind_data; // for the frame that the last step left
};

// Loads libunwind, and says whether it could. Call it from the constructor: it allocates.
bool unwinder_start(void);

// Call it before that, if the command has brought libunwind into the process.
void unwinder_use_attached_copy(void);

// Whether this is where the function given to makecontext() returns to. The unwind data of the byte
// before it is another function's.
bool unwinder_is_fiber_entry(uintptr_t return_address);

// Runs `job` under the unwinder's lock. False if the lock could not be had, or a sandbox forbids
// it.
bool unwinder_run(void (*job)(void *argument), void *argument);

// For jobs. The first is false if libunwind is missing. A step returns more than 0 if there is a
// caller, 0 at the outermost frame, and less than 0 on failure.
bool unwinder_begin(struct unwind_target *target);
int unwinder_step(struct unwind_target *target);
uintptr_t unwinder_register(struct unwind_target *target, int number);
bool unwinder_left_signal_frame(struct unwind_target *target);

// Keep libunwind's state whole across fork().
void unwinder_before_fork(void);
void unwinder_after_fork(void);

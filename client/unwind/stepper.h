// Takes a walk's steps one at a time, for an unwinder job. A build has one of two steppers:
// stepper_cfi.c on x86-64, and stepper_libunwind.c where it is portable. There is one walk at a
// time.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// DWARF's numbers.
#ifdef __x86_64__
enum { STEPPER_FRAME_POINTER = 6, STEPPER_SP = 7, STEPPER_IP = 16 };
#else
enum { STEPPER_FRAME_POINTER = 29, STEPPER_SP = 31, STEPPER_IP = 32 };
#endif

// The thread that is stepped through.
struct unwind_target {
    bool (*read_register)(struct unwind_target *target, int number, uintptr_t *value);
    // For addresses outside the module whose unwind data is being read.
    bool (*read_memory)(struct unwind_target *target, uintptr_t address, uintptr_t *value);

    bool has_unwind_data; // for the frame that the last step left
};

// Says whether it can work. Call it from the constructor: it may allocate.
bool stepper_start(void);

// The first is false if it cannot work. A step returns more than 0 if there is a caller, 0 at the
// outermost frame, and less than 0 on failure.
bool stepper_begin(struct unwind_target *target);
int stepper_step(struct unwind_target *target);
uintptr_t stepper_register(int number);
bool stepper_left_signal_frame(void);

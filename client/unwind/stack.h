// Captures the calling thread's stack, as numbers of frames in the journal. It needs no frame
// pointers, reads only memory that is known to be there, and never takes the loader's lock.
#pragma once

#include <heaptap/heaptap.h>

#include "common/record.h"

struct stack {
    uint32_t *frames; // innermost first

    // A walk may stop where it meets the trail, and `shared` of that one's frames then follow. The
    // trail is left with no frames but this stack's outermost, or is set to NULL if it was not
    // used.
    struct trail *trail;
    uint32_t limit;
    uint32_t depth, shared;
    uint8_t cut; // 0, SAMPLE_TOO_DEEP or SAMPLE_UNWIND_FAILED

    // Frames from a runtime, yet to be placed among the native ones.
    const struct heaptap_provided_frame *provided;
    size_t provided_count;
};

// Where a walk begins: the frame of a function of ours that has not returned, and the return
// address into the program. Frames before that address are left out.
struct origin {
    void *const *frame;
    const void *caller;
};

#define ORIGIN(caller) ((struct origin){__builtin_frame_address(0), (caller)})

// Put this after a call that is given an ORIGIN(), or a tail call could give up that frame.
#define KEEP_FRAME() __asm__ volatile("" : : : "memory")

// For walkers: adds the provided frames that run in the native frame from `low` to `high`.
void stack_add_provided(struct stack *stack, uintptr_t low, uintptr_t high);

// Walks from learned rules where the build allows it, and otherwise as stack_capture_plain() does.
void stack_capture(struct stack *stack, struct origin origin);

// Reads unwind data at every step. It is slow, and holds the unwinder's lock throughout.
void stack_capture_plain(struct stack *stack, struct origin origin);

// The way from C back into the Go code that called it, on x86-64.
//
// runtime.asmcgocall leaves a goroutine's stack for the thread's. There it saves the goroutine and
// how deep its stack was, since a callback into Go may move that stack. Go's code has no unwind
// data, and keeps frame pointers.
#pragma once

#include "client/unwind/readable.h"

// The registers of a frame in Go.
struct go_frame {
    uintptr_t ip, sp, bp;
};

// Whether this is where C returns to in runtime.asmcgocall. If so, the depth is saved `words` above
// the stack pointer. It goes by the instructions, since the program may have no symbols.
bool goroutine_is_switch(uintptr_t return_address, unsigned *words);

// Steps from such a frame to its caller's, and returns the top of the goroutine's stack; or 0.
uintptr_t goroutine_enter(struct readable *readable, unsigned words, struct go_frame *frame);

// On that stack, whether a frame is the outermost, and whether its frame pointer leads on.
static inline bool goroutine_is_at_start(uintptr_t top, uintptr_t bp, uintptr_t sp)
{
    enum { FIRST_FRAME = 64 };
    return bp == 0 && top - sp <= FIRST_FRAME;
}

static inline bool goroutine_has_frame(uintptr_t top, uintptr_t bp, uintptr_t sp)
{
    return sp <= bp && bp < top;
}

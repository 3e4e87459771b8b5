// Turns the calling thread's Python stack into heaptap's frames, for sessions and for traces. It
// runs inside allocators, with or without the GIL, so it allocates nothing and changes no object.
#pragma once

#include "client/python/interpreter.h"

#include <heaptap/heaptap.h>

// Becomes the process's frame provider. Call it once.
void provider_start(void);

// Whether another copy of this module has started since, as one does when a program imports heaptap
// after it was attached to. That copy then reports new blocks, and this one only frees its own.
bool provider_is_replaced(void);

// Shutdown frees the frames of daemon threads while they may still be running C code. So a thread
// without the GIL reads its frames only between these two, and closing waits for those that are.
void provider_open(void);
void provider_close(void);

// Goes around a report by a thread that holds the GIL, so that its stack is that of the state that
// it runs, which may be a subinterpreter's or another thread's.
void provider_hold_gil(bool holds);

// Returns the state that this thread runs, or NULL. Either way, the second call must follow.
PyThreadState *provider_begin_reading(void);
void provider_end_reading(void);

// Writes the innermost `most` frames, and returns the depth of the whole stack.
uint32_t provider_take(heaptap_frame *frames, uint32_t most, bool holds_gil);

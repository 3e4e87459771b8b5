// Has a stopped process fork a copy of itself. Errors are clauses, as in freeze.h.
//
// The copy lasts as long as we trace it. Whenever the tracer dies, the process goes on as it was,
// and the copy exits and is reaped.
#pragma once

#include "daemon/attach/gates/image.h"
#include "daemon/freeze/threads.h"

// All that can be done before the stop. `thread` is any live one. Undo it either way, and
// soon: it keeps other commands from attaching.
int copy_prepare(struct image *image, pid_t thread, struct error *error);
void copy_unprepare(struct image *image);

// Returns the copy's pid, or a negative errno; -EAGAIN if another stop may do.
pid_t copy_make(const struct image *image, struct stopped_threads *threads, struct error *error);

// Makes it the first choice of the OOM killer, and waits until it has stopped.
void copy_settle(pid_t copy);

bool copy_is_alive(pid_t copy);
void copy_end(pid_t copy);

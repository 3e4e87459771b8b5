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

struct copy {
    pid_t pid;
    pid_t parent; // a new thread of the process, which waits for the copy and then exits
};

// It fails with -EAGAIN if another stop may do.
int copy_make(struct copy *copy, const struct image *image, struct stopped_threads *threads,
              struct error *error);

// Makes it the first choice of the OOM killer, and waits until it has stopped.
void copy_settle(pid_t copy);

bool copy_is_alive(pid_t copy);
void copy_end(pid_t copy);

// For one that has been ended. It gives the parent a moment to exit, and says whether that has left
// the copy a zombie, as it does if the process has called exec.
bool copy_is_orphan(const struct copy *copy, pid_t pid);

// Gives it a new parent, which reaps it. It fails as copy_make() does.
int copy_adopt(struct copy *copy, const struct image *image, struct stopped_threads *threads,
               struct error *error);

// Stops all the threads of a process. Errors are clauses, as in freeze.h.
#pragma once

#include "daemon/base/error.h"
#include "daemon/process/thread_stop.h"

struct stopped_threads {
    pid_t pid;
    pid_t exiting_thread; // which is left running; or 0

    // Or NULL. It is given each thread that was running, as soon as that has stopped.
    void (*repair)(void *context, pid_t thread);
    void *context;

    ARRAY(struct thread_stop) stops;
    uint64_t stopped_at; // or 0
    uint64_t pause;      // the sum over all stops so far
};

// Waits until no thread seems to be in a call that a stop would cut short. It stops nothing.
int threads_await_quiet(pid_t pid, uint64_t deadline, struct error *error);

// Without an exiting thread, it fails with -EAGAIN rather than cut a call short. Release the
// threads either way. After any other failure the calling thread must exit, which frees those that
// are late.
int threads_stop(struct stopped_threads *threads, struct error *error);
void threads_release(struct stopped_threads *threads);

// False if none is stopped, or if they have been killed, as by another's exit().
bool threads_are_alive(const struct stopped_threads *threads);

// Reaps the traced threads that have exited, but never the main one, whose status is the process's.
// Any of our threads may call it.
void threads_reap(pid_t pid);

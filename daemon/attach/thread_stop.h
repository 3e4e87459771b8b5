// Stops one thread of another process for an instant, so that the program does not notice.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// What a stop would do to a thread, from the least to the most.
enum stop_effect {
    STOP_UNSEEN,        // the kernel resumes its call
    STOP_REPAIRED,      // it is running, or in a call that may have to be made again
    STOP_DELAYS,        // the same, and the call's timeout would start again
    STOP_CUTS_TRANSFER, // its call may return a short count
};

enum stop_effect thread_stop_effect(pid_t pid, pid_t thread);

struct thread_stop {
    pid_t thread;
    int signal; // one that it was about to take
};

// Returns 0 or a negative errno. The caller must have SIGCHLD blocked and not ignored, and must
// exit after -ETIMEDOUT, since nothing else calls off the stop.
int thread_stop_begin(struct thread_stop *stop, pid_t thread);

// The kernel resumes some waits by restart_syscall, which the thread's seccomp filter may forbid.
void thread_stop_end(const struct thread_stop *stop, bool may_restart_syscall);

// Keeps a stop from putting off a program's timers.
//
// A stop ends an epoll_wait(), and the call that replaces it would wait for the whole time again.
// The kernel does not tell what was left, but its scheduler knows when the thread last ran.
#pragma once

#include "daemon/attach/gates/image.h"

struct timed_wait {
    pid_t thread;
    int milliseconds;
    uint64_t asleep_since; // by units_now(); never too early
    int64_t sleeps;        // how often the thread had gone to sleep
};

typedef ARRAY(struct timed_wait) timed_wait_list;

// Adds the thread if it is in such a wait. It comes before the stop, and may move the calling
// thread to another processor for an instant.
void timeouts_note(timed_wait_list *waits, const struct image *image, pid_t thread);

// For a thread that has just been stopped. It does nothing unless the thread is in the same wait.
void timeouts_shorten(const timed_wait_list *waits, pid_t thread);

// Chooses a stopped thread that can run the fork stub and come to no harm. Only for x86-64.
#pragma once

#include <sys/user.h>

#include "daemon/freeze/threads.h"

struct borrowed {
    struct thread_stop *stop;
    struct user_regs_struct registers;
    uint64_t signal_mask;
    bool may_close_range;
};

// `memory` is /proc/PID/mem. It fails with -EAGAIN if another moment may do.
int borrowed_choose(struct borrowed *borrowed, struct stopped_threads *threads, int memory,
                    struct error *error);

// Such a thread gets SIGSYS for a call from code that it does not know, as under Wine.
bool borrowed_dispatches_own_calls(pid_t id);

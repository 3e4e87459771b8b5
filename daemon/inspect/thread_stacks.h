// Where a process's threads have their stacks, found without stopping any.
#pragma once

#include "daemon/inspect/space.h"

struct thread_stack {
    struct range range; // with the thread's descriptor and variables, which lie at its top
    pid_t thread;       // 0 for a stack that the C library has kept from a thread that ended
    char name[32];
};

typedef ARRAY(struct thread_stack) thread_stack_list;

// They come in the order of their addresses, and do not overlap.
void thread_stacks_find(struct space *space, pid_t pid, thread_stack_list *stacks);

// The thread that has this thread pointer, or 0.
pid_t thread_stacks_find_thread(pid_t pid, uint64_t thread_pointer);

// A process's memory and registers as they were at one instant, for a search for leaks.
//
// Only the command does this, with its user's rights. The daemon never uses ptrace.
#pragma once

#include "daemon/inspect/space.h"

// The way out for a running process that cannot be copied.
#define FREEZE_AT_EXIT "look for leaks at its exit, with 'heaptap record --leaks -- COMMAND'"

struct frozen_thread {
    pid_t id;
    uint64_t stack_pointer, thread_pointer;
    ARRAY(uint64_t) registers; // general and vector ones
};

// The written pages of a mapping that a copy lacks, or that others may go on changing.
struct saved_memory {
    uint64_t address, size;
    const uint64_t *words;
    bool is_code;
};

struct frozen {
    pid_t holder; // whose memory to read: the copy, or the process itself
    ARRAY(struct frozen_thread) threads;
    ARRAY(struct saved_memory) saved; // in order; empty without a copy
    ARRAY(uint64_t) saved_words;      // of all those
};

typedef void frozen_callback(void *context, const struct frozen *frozen);

struct freeze_request {
    pid_t pid;
    uint64_t start; // as in `struct process`

    // A thread that waits for us in exit(), or 0. With one, the others are stopped for as long as
    // the callbacks take, and no copy is made.
    pid_t exiting_thread;

    // In order: heaptap's own memory, which need not be saved. `while_stopped` may change it.
    const range_list *ignored;

    // The first runs while the process is stopped, and must be quick. The second runs after it:
    // with a copy, once the process has been let go. Both may be called on another thread.
    frozen_callback *while_stopped, *examine;
    void *context;
};

// Sets `pause` to the nanoseconds for which threads were stopped. It fails, even after the
// callbacks have run, if what they saw may have been incomplete, as when the copy was killed. The
// error is a clause that completes "its leaks are unknown, because ", and gives the way out.
int freeze_process(const struct freeze_request *request, uint64_t *pause, struct error *error);

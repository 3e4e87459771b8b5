// What the client keeps for each thread. It is plain zeroed data with nothing to free, so threads
// may come and go, and allocate in their destructors, without our knowing.
#pragma once

#include <stdatomic.h>

#include "client/base/clock.h"
#include "common/record.h"

// Units left before the next sample, and the widening that the gap was drawn with.
struct countdown {
    uint64_t left;
    uint32_t widening;
};

enum { NO_EPOCH = 1 };

struct thread {
    uint64_t negated_epoch; // of the presence page when the countdowns were drawn, or NO_EPOCH
    struct countdown malloc_countdown; // in bytes
    struct countdown shared_countdown; // for all other heaps: each byte costs its heap's rate
    uint64_t random;
    uint32_t session;   // the number of the one in which they were drawn
    uint16_t max_depth; // of its stacks
    uint8_t forks;      // calls of fork() under way, which signal handlers can nest
    bool holds_unwinder_for_fork;

    uintptr_t stack_low, stack_high; // the part of its own stack that is known to be readable
    void *spare_guard_list;          // see loader/guard.h
    struct scratch *scratch;         // the buffer that it used last

    uint64_t name_time; // when `name` was read
    char name[THREAD_NAME_SIZE];
    uint8_t name_reads;

    bool stack_is_measured; // stack_low is the very bottom
    bool is_busy;           // in our slow path, so a report comes from a signal handler
    bool is_locking;        // holds the session's lock, or is about to
    bool is_mapping;        // holds the lock of the mappings, or is about to
    bool is_in_store;       // likewise, for the exact heaps
    bool holds_store_for_fork;
    uint8_t shard; // plus one, for the addresses that it is the first to use; 0 until it has one
    uint32_t suspensions;
    uint32_t tag;
    uint32_t forwarding;  // in the real allocator, whose calls to itself are not the program's
    uint64_t hooked_call; // see hooks/careful.c
};

// dlopen() has little room to spare for a library's initial-exec variables.
static_assert(sizeof(struct thread) <= 144, "thread state stays small");

extern HIDDEN __thread struct thread this_thread __attribute__((tls_model("initial-exec")));

// Sets a flag that this thread's signal handlers read.
static inline void thread_set(bool *flag, bool value)
{
    atomic_signal_fence(memory_order_seq_cst);
    *flag = value;
    atomic_signal_fence(memory_order_seq_cst);
}

// Keeps this_thread.name fresh without a system call for every sample. `now` is in nanoseconds or
// in ticks, which are of much the same length.
void thread_read_name(uint64_t now);

static inline void thread_update_name(uint64_t now)
{
    if (unlikely(now - this_thread.name_time >= MILLISECONDS(1)))
        thread_read_name(now);
}

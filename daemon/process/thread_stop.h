// Stops one thread of another process for an instant, so that the program does not notice.
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <sys/types.h>

#include "common/kernel.h"
#include "daemon/base/array.h"
#include "daemon/base/units.h"

#define THREAD_STOP_TIMEOUT (2 * SECOND)

// Results that the kernel turns into another try before the program sees them. With ERESTARTNOHAND,
// a signal's handler still makes the call fail with EINTR.
enum { ERESTARTSYS = 512, ERESTARTNOINTR, ERESTARTNOHAND, ERESTART_RESTARTBLOCK = 516 };

// What a stop would do to a thread, from the least to the most.
enum stop_effect {
    STOP_UNSEEN,        // the kernel resumes its call
    STOP_REPAIRED,      // it is running, or in a call that may have to be made again
    STOP_DELAYS,        // the same, and the call's timeout would start again
    STOP_CUTS_TRANSFER, // its call may return a short count
};

enum stop_effect thread_stop_effect(pid_t thread);

struct blocked_call {
    long number;
    unsigned long arguments[6];
    uint64_t address; // of the next instruction
};

// False if the thread is not blocked in a system call. One that is running may be in any.
bool thread_find_call(pid_t thread, struct blocked_call *call);

bool thread_has_exited(pid_t thread);

// All calls on a stop must come from one thread, the tracer.
struct thread_stop {
    pid_t thread;
    int signal;         // one that it was about to take
    bool is_group_stop; // a signal such as SIGSTOP has stopped the whole process
};

// Both return 0 or a negative errno. The tracer must exit after -ETIMEDOUT, since nothing else
// calls off the stop.
int thread_stop_request(const struct thread_stop *stop);
int thread_stop_await(struct thread_stop *stop, uint64_t timeout);

// For a thread that the tracer has let run: the signal of its next stop, with the ptrace event in
// the second byte; or -ESRCH or -ETIMEDOUT.
int thread_stop_next_event(pid_t thread, uint64_t timeout);

// For a thread with seccomp filters. The kernel resumes some waits by restart_syscall. Unless the
// filters are known to allow that, the wait starts again instead.
void thread_stop_mind_filters(const struct thread_stop *stop);

void thread_stop_end(const struct thread_stop *stop);

typedef ARRAY(struct sock_fprog) filter_list;

// It takes CAP_SYS_ADMIN. Returns 0 or a negative errno; free the list either way.
int thread_stop_read_filters(const struct thread_stop *stop, filter_list *filters);
bool filter_list_allows(const filter_list *filters, const struct call_form *form);
void filter_list_free(filter_list *filters);

#include "daemon/freeze/borrowed.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "daemon/attach/filters.h"
#include "daemon/base/memory.h"
#include "daemon/freeze/fork_stub.h"
#include "daemon/freeze/registers.h"
#include "daemon/process/status.h"

#define CALL(name) #name, SYS_##name, 0
#define IS(value) (CONSTANT_ARGUMENT | (value))

// Requests of Linux 5.13 and 6.4, for headers older than them.
enum { GET_RSEQ_CONFIGURATION = 0x420f, GET_DISPATCH_CONFIGURATION = 0x4211 };

static const struct call_form NEEDED_CALLS[] = {
    {CALL(rt_sigprocmask), {[0] = IS(SIG_SETMASK), [2] = IS(0), [3] = IS(8)}},
    {CALL(clone), {IS(FORK_STUB_THREAD_FLAGS), IS(FORK_STUB_NO_STACK)}},
    {CALL(clone), {IS(FORK_STUB_COPY_FLAGS), IS(0)}},
    {CALL(wait4), {[1] = IS(0), [2] = IS(FORK_STUB_CLONES), [3] = IS(0)}},
    {CALL(exit), {IS(0)}},
};
static const struct call_form CLOSE_RANGE = {"close_range", FORK_STUB_CLOSE_RANGE};

static int check_filters(struct borrowed *thread, struct error *error)
{
    filter_list filters = {0};

    int result = thread_stop_read_filters(thread->stop, &filters);
    if (result < 0) {
        const char *lack = filters_lack_of_right();
        result = error_set(error, EACCES,
                           "its seccomp filter may kill it for a fork, and cannot be read: %s",
                           lack ? lack : FREEZE_AT_EXIT);
    }
    for (size_t i = 0; result == 0 && i < COUNT_OF(NEEDED_CALLS); i++)
        if (!filter_list_allows(&filters, &NEEDED_CALLS[i]))
            result = error_set(error, EPERM,
                               "its seccomp filter forbids %s, which copying it needs; allow that, "
                               "or " FREEZE_AT_EXIT,
                               NEEDED_CALLS[i].name);
    thread->may_close_range = filter_list_allows(&filters, &CLOSE_RANGE);
    filter_list_free(&filters);
    return result;
}

bool borrowed_dispatches_own_calls(pid_t id)
{
    struct {
        uint64_t mode, selector, offset, length;
    } dispatch;

    return syscall(SYS_ptrace, GET_DISPATCH_CONFIGURATION, id, sizeof dispatch, &dispatch) == 0 &&
           dispatch.mode;
}

static int check_confinement(struct borrowed *thread, struct error *error)
{
    pid_t id = thread->stop->thread;
    char *status = status_read(AT_FDCWD, "/proc/%d/status", id);
    bool has_shadow_stack = strncmp(status_value(status, "x86_Thread_features"), "shstk", 5) == 0;
    bool is_filtered = status_number(status, "Seccomp", 0) > 0;

    free(status);
    if (has_shadow_stack)
        return error_set(error, ENOTSUP, "it has a shadow stack; " FREEZE_AT_EXIT);
    if (borrowed_dispatches_own_calls(id))
        return error_set(error, ENOTSUP, "it intercepts its own system calls; " FREEZE_AT_EXIT);
    return is_filtered ? check_filters(thread, error) : 0;
}

// The kernel aborts a restartable sequence only if the thread resumes inside it, and ours would
// not.
static bool may_be_in_sequence(const struct borrowed *thread, int memory)
{
    enum { SEQUENCE_FIELD = 8 }; // of struct rseq
    struct {
        uint64_t area, others[2];
    } rseq;
    struct {
        uint64_t version, start, length;
    } sequence;
    uint64_t address;

    if ((long)thread->registers.orig_rax >= 0)
        return false; // a sequence makes no system call
    if (syscall(SYS_ptrace, GET_RSEQ_CONFIGURATION, thread->stop->thread, sizeof rseq, &rseq) < 0)
        return true;
    return rseq.area &&
           pread(memory, &address, sizeof address, (off_t)rseq.area + SEQUENCE_FIELD) > 0 &&
           address && pread(memory, &sequence, sizeof sequence, (off_t)address) > 0 &&
           thread->registers.rip - sequence.start < sequence.length;
}

// The kernel sets up the handler's frame, and stops the thread again before any of it runs.
static bool deliver_signal(struct thread_stop *stop)
{
    ptrace(PTRACE_INTERRUPT, stop->thread, 0, 0);
    ptrace(PTRACE_CONT, stop->thread, 0, (long)stop->signal);
    stop->signal = 0;
    return thread_stop_await(stop, THREAD_STOP_TIMEOUT) == 0 && !stop->signal &&
           !stop->is_group_stop;
}

static bool is_at_safe_point(struct borrowed *thread, int memory)
{
    enum { CODE_SEGMENT_OF_64_BITS = 0x33 };
    pid_t id = thread->stop->thread;

    return (!thread->stop->signal || deliver_signal(thread->stop)) &&
           ptrace(PTRACE_GETREGS, id, 0, &thread->registers) == 0 &&
           ptrace(PTRACE_GETSIGMASK, id, sizeof thread->signal_mask, &thread->signal_mask) == 0 &&
           registers_have_stack(thread->registers.rsp) &&
           thread->registers.cs == CODE_SEGMENT_OF_64_BITS && !may_be_in_sequence(thread, memory);
}

int borrowed_choose(struct borrowed *borrowed, struct stopped_threads *threads, int memory,
                    struct error *error)
{
    // Threads are mostly confined alike, and each look adds to the pause.
    enum { MOST_REFUSALS = 4 };
    int result = error_set(error, EAGAIN, "none of its threads stopped at a safe point; try again");

    for (size_t i = threads->stops.count, refusals = 0; i-- > 0 && refusals < MOST_REFUSALS;) {
        *borrowed = (struct borrowed){&threads->stops.items[i], .may_close_range = true};
        if (!is_at_safe_point(borrowed, memory))
            continue;
        if ((result = check_confinement(borrowed, error)) == 0)
            break;
        refusals++;
    }
    return result;
}

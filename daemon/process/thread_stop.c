#include "daemon/process/thread_stop.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>

#include "common/seccomp.h"
#include "daemon/base/memory.h"
#include "daemon/process/status.h"

#ifdef __x86_64__

static enum stop_effect effect_on_call(long number, const unsigned long arguments[6])
{
    switch (number) {
    case SYS_futex:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_poll:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
    case SYS_pause:
    case SYS_rt_sigsuspend:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_restart_syscall:
        return STOP_UNSEEN;
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
        return (int)arguments[3] > 0 ? STOP_DELAYS : STOP_REPAIRED;
    case SYS_epoll_pwait2:
    case SYS_semtimedop:
        return arguments[3] ? STOP_DELAYS : STOP_REPAIRED;
    case SYS_rt_sigtimedwait:
        return arguments[2] ? STOP_DELAYS : STOP_REPAIRED;
    case SYS_io_getevents:
    case SYS_io_pgetevents:
    case SYS_io_uring_enter:
        return STOP_DELAYS;
    case SYS_recvfrom:
        return arguments[3] & MSG_WAITALL ? STOP_CUTS_TRANSFER : STOP_REPAIRED;
    case SYS_recvmsg:
        return arguments[2] & MSG_WAITALL ? STOP_CUTS_TRANSFER : STOP_REPAIRED;
    case SYS_recvmmsg:
        return arguments[3] & MSG_WAITFORONE ? STOP_REPAIRED : STOP_CUTS_TRANSFER;
    case SYS_write:
    case SYS_writev:
    case SYS_pwritev2:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
    case SYS_splice:
    case SYS_copy_file_range:
    case SYS_close: // which lingers while a socket's data is sent
        return STOP_CUTS_TRANSFER;
    default:
        return STOP_REPAIRED;
    }
}

// No signal interrupts a write to a file, and a small one to a pipe is all or nothing.
static bool is_whole_write(pid_t thread, const unsigned long arguments[6])
{
    char path[48];
    struct statx file;

    snprintf(path, sizeof path, "/proc/%d/fd/%d", thread, (int)arguments[0]);
    return statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &file) == 0 &&
           (S_ISREG(file.stx_mode) || (S_ISFIFO(file.stx_mode) && arguments[2] <= PIPE_BUF));
}

enum stop_effect thread_stop_effect(pid_t thread)
{
    struct blocked_call call;

    if (!thread_find_call(thread, &call) ||
        (call.number == SYS_write && is_whole_write(thread, call.arguments)))
        return STOP_REPAIRED;
    return effect_on_call(call.number, call.arguments);
}

// Whether the thread's call has just ended with `code`. A close is done whatever it returns.
static bool has_failed_with(pid_t thread, int code)
{
    struct user_regs_struct registers;

    return ptrace(PTRACE_GETREGS, thread, 0, &registers) == 0 && (long)registers.orig_rax >= 0 &&
           registers.orig_rax != SYS_close && (long)registers.rax == -code;
}

static void repeat_call(pid_t thread)
{
    ptrace(PTRACE_POKEUSER, thread, offsetof(struct user, regs.rax), (long)-ERESTARTNOHAND);
}

int thread_stop_request(const struct thread_stop *stop)
{
    if (ptrace(PTRACE_SEIZE, stop->thread, 0, 0) < 0)
        return -errno;
    ptrace(PTRACE_INTERRUPT, stop->thread, 0, 0); // if it has just exited, the wait will tell
    return 0;
}

#else

enum stop_effect thread_stop_effect(pid_t thread)
{
    (void)thread;
    return STOP_REPAIRED;
}

static bool has_failed_with(pid_t thread, int code)
{
    (void)thread, (void)code;
    return false;
}

static void repeat_call(pid_t thread)
{
    (void)thread;
}

// AArch64 has lost a call's first argument by the time of the stop, so it cannot be made again.
int thread_stop_request(const struct thread_stop *stop)
{
    (void)stop;
    return -ENOTSUP;
}

#endif

bool thread_find_call(pid_t thread, struct blocked_call *call)
{
    char *text = status_read(AT_FDCWD, "/proc/%d/syscall", thread), *next;

    call->number = strtol(text, &next, 10);
    bool is_in_call = next != text && call->number >= 0;
    for (size_t i = 0; i < COUNT_OF(call->arguments); i++)
        call->arguments[i] = strtoul(next, &next, 16);
    strtoul(next, &next, 16); // the stack pointer
    call->address = strtoul(next, NULL, 16);
    free(text);
    return is_in_call;
}

bool thread_has_exited(pid_t thread)
{
    char *status = status_read(AT_FDCWD, "/proc/%d/status", thread);
    bool is_gone = status_has_exited(status);

    free(status);
    return is_gone;
}

// The stop is only looked at. Collecting it would take away the thread's signal, which would then
// be lost if we died. This polls, since SIGCHLD may be another thread's to take.
int thread_stop_next_event(pid_t thread, uint64_t timeout)
{
    for (uint64_t start = units_now();;) {
        siginfo_t event = {0};
        if (waitid(P_PID, (id_t)thread, &event, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL))
            return -ESRCH;
        if (event.si_pid)
            return event.si_code == CLD_TRAPPED ? event.si_status : -ESRCH;

        // A main thread's exit is not reported while other threads live.
        uint64_t waited = units_now() - start;
        if (waited > MILLISECOND && thread_has_exited(thread))
            return -ESRCH;
        if (waited >= timeout)
            return -ETIMEDOUT;
        nanosleep(&(struct timespec){0, (long)MIN(10000 + waited / 32, MILLISECOND)}, NULL);
    }
}

int thread_stop_await(struct thread_stop *stop, uint64_t timeout)
{
    int event = thread_stop_next_event(stop->thread, timeout);
    if (event < 0)
        return event;

    bool is_signal = event >> 8 != PTRACE_EVENT_STOP;
    stop->signal = is_signal ? event : 0;
    stop->is_group_stop = !is_signal && (event & 0xff) != SIGTRAP;

    // If the whole process has been stopped, an EINTR is not of our making.
    if (!stop->is_group_stop && has_failed_with(stop->thread, EINTR))
        repeat_call(stop->thread);
    return 0;
}

int thread_stop_read_filters(const struct thread_stop *stop, filter_list *filters)
{
    for (;;) {
        struct sock_filter program[BPF_MAXINSNS];
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, stop->thread, filters->count, program);
        if (length <= 0)
            return errno == ENOENT ? 0 : -errno;

        size_t size = (size_t)length * sizeof *program;
        *array_push(filters) = (struct sock_fprog){(unsigned short)length,
                                                   memcpy(memory_zeroed(size, 1), program, size)};
    }
}

bool filter_list_allows(const filter_list *filters, const struct call_form *form)
{
    array_for_each (filter, filters)
        if (!seccomp_allows(filter->filter, filter->len, form))
            return false;
    return true;
}

void filter_list_free(filter_list *filters)
{
    array_for_each (filter, filters)
        free(filter->filter);
    array_free(filters);
}

void thread_stop_mind_filters(const struct thread_stop *stop)
{
    static const struct call_form RESTART_CALL = {"restart_syscall", SYS_restart_syscall};
    filter_list filters = {0};

    if (has_failed_with(stop->thread, ERESTART_RESTARTBLOCK) &&
        (thread_stop_read_filters(stop, &filters) < 0 ||
         !filter_list_allows(&filters, &RESTART_CALL)))
        repeat_call(stop->thread);
    filter_list_free(&filters);
}

void thread_stop_end(const struct thread_stop *stop)
{
    ptrace(PTRACE_DETACH, stop->thread, 0, (long)stop->signal);
}

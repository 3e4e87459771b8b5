#include "daemon/attach/thread_stop.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "daemon/process/status.h"

#ifdef __x86_64__

// Results that the kernel turns into another try before the program sees them. With the first, a
// signal's handler still makes the call fail with EINTR.
enum { ERESTARTNOHAND = 514, ERESTART_RESTARTBLOCK = 516 };

enum { MOST_SECONDS_TO_STOP = 2 };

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

enum stop_effect thread_stop_effect(pid_t pid, pid_t thread)
{
    char *text = status_read(AT_FDCWD, "/proc/%d/task/%d/syscall", pid, thread);
    unsigned long arguments[6];
    char *next;

    long number = strtol(text, &next, 10);
    bool is_in_call = next != text;
    for (int i = 0; i < 6; i++)
        arguments[i] = strtoul(next, &next, 16);
    free(text);
    return is_in_call ? effect_on_call(number, arguments) : STOP_REPAIRED;
}

// Has the thread make its call again, if that has just ended with `code`. A close is done whatever
// it returns.
static void repeat_call_after(pid_t thread, int code)
{
    struct user_regs_struct registers;

    if (ptrace(PTRACE_GETREGS, thread, 0, &registers) == 0 && (long)registers.orig_rax >= 0 &&
        registers.orig_rax != SYS_close && (long)registers.rax == -code)
        ptrace(PTRACE_POKEUSER, thread, offsetof(struct user, regs.rax), (long)-ERESTARTNOHAND);
}

// The stop is only looked at. Collecting it would take away the thread's signal, which would then
// be lost if we died.
static int await_stop(pid_t thread, siginfo_t *event)
{
    sigset_t child;

    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    do {
        *event = (siginfo_t){0};
        if (waitid(P_PID, (id_t)thread, event, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) < 0)
            return -ESRCH;
        if (event->si_pid)
            return event->si_code == CLD_TRAPPED ? 0 : -ESRCH;
    } while (sigtimedwait(&child, NULL, &(struct timespec){MOST_SECONDS_TO_STOP}) > 0 ||
             errno == EINTR);
    return -ETIMEDOUT;
}

int thread_stop_begin(struct thread_stop *stop, pid_t thread)
{
    siginfo_t event;

    if (ptrace(PTRACE_SEIZE, thread, 0, 0) < 0 || ptrace(PTRACE_INTERRUPT, thread, 0, 0) < 0)
        return -errno;
    int result = await_stop(thread, &event);
    if (result < 0)
        return result;

    // If the whole process has been stopped, an EINTR is not of our making.
    bool is_signal = event.si_status >> 8 != PTRACE_EVENT_STOP;
    int signal = event.si_status & 0xff;
    if (is_signal || signal == SIGTRAP)
        repeat_call_after(thread, EINTR);
    *stop = (struct thread_stop){thread, is_signal ? signal : 0};
    return 0;
}

void thread_stop_end(const struct thread_stop *stop, bool may_restart_syscall)
{
    if (!may_restart_syscall)
        repeat_call_after(stop->thread, ERESTART_RESTARTBLOCK);
    ptrace(PTRACE_DETACH, stop->thread, 0, (long)stop->signal);
}

#else

enum stop_effect thread_stop_effect(pid_t pid, pid_t thread)
{
    (void)pid, (void)thread;
    return STOP_REPAIRED;
}

int thread_stop_begin(struct thread_stop *stop, pid_t thread)
{
    (void)stop, (void)thread;
    return -ENOTSUP;
}

void thread_stop_end(const struct thread_stop *stop, bool may_restart_syscall)
{
    (void)stop, (void)may_restart_syscall;
}

#endif

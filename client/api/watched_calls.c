#include "client/api/watched_calls.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>

#include "client/base/clock.h"
#include "client/loader/redirect.h"
#include "client/session/callbacks.h"
#include "client/session/sandbox.h"
#include "common/newer_constants.h"

struct watched_functions watched_next;

// What a call needs of us once it has returned.
struct watch {
    bool enters_sandbox;
    bool has_stopped_callbacks;
    struct sandbox_entry sandbox;
};

static struct watch begin(long number, long a, long b, long c)
{
    struct watch watch = {0};
    bool is_strict = number == SYS_prctl ? b == SECCOMP_MODE_STRICT : a == SECCOMP_SET_MODE_STRICT;

    if (number == SYS_prctl && a == PR_SET_TSC) {
        if ((int)b == PR_TSC_SIGSEGV)
            clock_avoid_counter();
    } else if (number == SYS_prctl || number == SYS_seccomp) {
        // The thread starts again inside the sandbox, if that allows it.
        watch.has_stopped_callbacks = callbacks_stop_thread();
        watch.enters_sandbox = true;
        watch.sandbox = sandbox_begin_entry(is_strict, (const void *)c,
                                            number == SYS_seccomp ? (unsigned)b : 0);
    } else {
        watch.has_stopped_callbacks = callbacks_stop_thread();
    }
    return watch;
}

static long end(const struct watch *watch, long result)
{
    int saved_errno = errno;

    if (watch->enters_sandbox)
        sandbox_end_entry(&watch->sandbox, result);
    if (watch->has_stopped_callbacks)
        callbacks_start_thread();
    errno = saved_errno;
    return result;
}

static bool is_watched(long number, int a, int b)
{
    const int needing_one_thread = CLONE_NEWUSER | CLONE_THREAD | CLONE_SIGHAND | CLONE_VM;

    switch (number) {
    case SYS_prctl:
        return a == PR_SET_SECCOMP || a == PR_SET_TSC;
    case SYS_seccomp:
        return a == SECCOMP_SET_MODE_FILTER || (a == SECCOMP_SET_MODE_STRICT && b == 0);
    case SYS_unshare:
        return a & needing_one_thread;
    case SYS_setns:
        return !b || b & (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWTIME);
    default:
        return false;
    }
}

int watched_prctl(int option, long a, long b, long c, long d)
{
    if (!is_watched(SYS_prctl, option, 0))
        return watched_next.prctl(option, a, b, c, d);

    struct watch watch = begin(SYS_prctl, option, a, b);
    return (int)end(&watch, watched_next.prctl(option, a, b, c, d));
}

static __attribute__((noinline)) long watch_syscall(long number, long a, long b, long c, long d,
                                                    long e)
{
    struct watch watch = begin(number, (int)a, b, c);
    return end(&watch, watched_next.syscall(number, a, b, c, d, e));
}

// Other calls are passed on by a jump, since clone() and vfork() must find no frame of ours.
long watched_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if (unlikely(is_watched(number, (int)a, (int)b)))
        return watch_syscall(number, a, b, c, d, e);
    return watched_next.syscall(number, a, b, c, d, e, f);
}

int watched_unshare(int flags)
{
    struct watch watch = {.has_stopped_callbacks =
                              is_watched(SYS_unshare, flags, 0) && callbacks_stop_thread()};
    return (int)end(&watch, watched_next.unshare(flags));
}

int watched_setns(int fd, int type)
{
    struct watch watch = {.has_stopped_callbacks =
                              is_watched(SYS_setns, fd, type) && callbacks_stop_thread()};
    return (int)end(&watch, watched_next.setns(fd, type));
}

static const struct replacement REPLACEMENTS[] = {
    {"prctl", watched_prctl, (void **)&watched_next.prctl, true},
    {"syscall", watched_syscall, (void **)&watched_next.syscall, true},
    {"unshare", watched_unshare, (void **)&watched_next.unshare, true},
    {"setns", watched_setns, (void **)&watched_next.setns, true},
    {0},
};

void watched_calls_redirect(void)
{
    redirect_by_name(REPLACEMENTS);
}

// Where another library wraps a function, that library would look it up and be sent back to us.
static bool visit_library(const struct library *library, void *redirection)
{
    if (!library_find(library, "gnu_get_libc_version"))
        return false;
    for (const struct replacement *each = REPLACEMENTS; each->name; each++) {
        ElfW(Sym) *symbol = library_find(library, each->name);
        if (symbol && library->base + symbol->st_value == (uintptr_t)*each->original)
            redirect_definition(redirection, library, symbol, (uintptr_t)each->function);
    }
    return true;
}

static bool plan_lookups(struct redirection *redirection)
{
    library_search(visit_library, redirection);
    return true;
}

void watched_calls_redirect_lookups(void)
{
    redirect(plan_lookups);
}

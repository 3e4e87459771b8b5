// The calls that change the process, which the core must hear of.
#include <unistd.h>

#include "client/api/start_up.h"
#include "client/api/watched_calls.h"
#include "client/malloc/shim.h"

// _Fork() runs no fork handlers. The core would notice the fork only at the child's next sample,
// and miss what came before, so ours are run here. They are safe in a signal handler, as _Fork()
// is.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the C library's name
pid_t _Fork(void); // NOLINT(readability-redundant-declaration): glibc has it from 2.34

EXPORTED pid_t _Fork(void)
{
    if (shim_stands_aside())
        return next.fork();

    start_up_before_fork();
    pid_t child = next.fork();
    if (child == 0)
        start_up_after_fork_in_child();
    else
        start_up_after_fork();
    return child;
}

// The C library declares the first two with variable arguments, which travel as these do.
#define WATCH(type, name, parameters, ...)                 \
    EXPORTED type export_##name parameters __asm__(#name); \
    type export_##name parameters                          \
    {                                                      \
        shim_prepare();                                    \
        return watched_##name(__VA_ARGS__);                \
    }

WATCH(int, prctl, (int option, long a, long b, long c, long d), option, a, b, c, d)
WATCH(long, syscall, (long number, long a, long b, long c, long d, long e, long f), number, a, b, c,
      d, e, f)
WATCH(int, unshare, (int flags), flags)
WATCH(int, setns, (int fd, int type), fd, type)

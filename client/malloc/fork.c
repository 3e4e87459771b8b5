// _Fork() runs no fork handlers. The core would notice the fork only at the child's next sample,
// and miss what came before, so ours are run here. They are safe in a signal handler, as _Fork()
// is.
#include <unistd.h>

#include "client/api/start_up.h"
#include "client/loader/libc.h"
#include "client/malloc/shim.h"

static pid_t (*next_fork)(void);

__attribute__((constructor)) static void find_next_fork(void)
{
    next_fork = libc_next("_Fork");
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the C library's name
EXPORTED pid_t _Fork(void)
{
    if (!next_fork)
        find_next_fork();

    start_up_before_fork();
    pid_t child = next_fork();
    if (child == 0)
        start_up_after_fork_in_child();
    else
        start_up_after_fork();
    return child;
}

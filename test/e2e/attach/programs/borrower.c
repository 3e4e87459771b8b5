// Gives the program that it is linked into a child that shares its memory, as one of vfork() does.
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static int sleep_for_good(void *unused)
{
    (void)unused;
    return pause();
}

__attribute__((constructor)) static void start_child(void)
{
    static _Alignas(16) char stack[1 << 16];

    if (clone(sleep_for_good, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL) < 0)
        abort();
}

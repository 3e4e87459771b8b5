// A signal handler calls _Fork() in the middle of fork(). With -DLIBRARY it is the library that
// raises the signal: it starts before the shim, so its fork handler runs after the shim's.
#ifdef LIBRARY
#include <pthread.h>
#include <signal.h>

static void interrupt(void)
{
    raise(SIGUSR1);
}

__attribute__((constructor)) static void add_handler(void)
{
    pthread_atfork(interrupt, NULL, NULL);
}
#else
#include <signal.h>

#include "scenario.h"

ALLOCATOR(afterwards, 4321)

static void fork_again(int number)
{
    pid_t child = _Fork();

    if (child == 0)
        _exit(number != SIGUSR1);
    await_success(child);
}

SCENARIO(fork_in_fork)
{
    signal(SIGUSR1, fork_again);
    pid_t child = fork();
    if (child == 0)
        _exit(!afterwards());
    await_success(child);
    afterwards();
}
#endif

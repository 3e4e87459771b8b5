// A library that Python calls through ctypes, with the GIL released.
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

static void *volatile kept;
static _Atomic long rounds;

void relay_call(void (*callback)(void))
{
    callback();
    kept = NULL; // so that the call is no jump
}

void relay_leak(int size)
{
    kept = malloc(size);
}

void relay_churn(void *(*allocate)(size_t size), void (*release)(void *block))
{
    for (;; rounds++)
        release(allocate(10000));
}

void relay_await_churn(void)
{
    while (rounds < 1000)
        sched_yield();
}

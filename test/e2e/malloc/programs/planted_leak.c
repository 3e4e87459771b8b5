// A library to preload. It leaks 4 KB in each millisecond, on a thread of its own.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "site.h"

enum { SIZE = 4000 };

static SITE void *planted_leak(void *unused)
{
    for (;; usleep(1000))
        keep(memset(keep(malloc(SIZE)), 1, SIZE));
    return unused;
}

__attribute__((constructor)) static void start_leaking(void)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, planted_leak, NULL) != 0)
        abort();
}

// Two versions of a program. With -DNEWER its lines and addresses move, and it holds:
//
//     function   older    newer
//     steady     50,000   50,000
//     growing    10,000   30,000
//     retired     4,000        -
//     added           -    7,000
//
// steady() runs on a thread named "worker". With an argument, the program first runs itself.
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

#ifdef NEWER
#line 500
enum { GROWING = 30 };

static SITE void added(void)
{
    keep(malloc(7000));
}
#else
enum { GROWING = 10 };

static SITE void retired(void)
{
    keep(malloc(4000));
}
#endif

static SITE void *steady(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    for (int i = 0; i < 50; i++)
        keep(malloc(1000));
    return unused;
}

static inline __attribute__((always_inline)) void inlined_step(void)
{
    keep(malloc(1000));
}

static SITE void growing(void)
{
    for (int i = 0; i < GROWING; i++)
        inlined_step();
}

int main(int argc, char **argv)
{
    pthread_t thread;

    if (argc > 1 && fork() == 0)
        _exit(execl(argv[0], argv[0], NULL));
    wait(NULL);

    pthread_create(&thread, NULL, steady, NULL);
    pthread_join(thread, NULL);
    growing();
#ifdef NEWER
    added();
#else
    retired();
#endif
    return 0;
}

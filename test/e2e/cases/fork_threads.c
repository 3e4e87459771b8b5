// Forking while other threads allocate never hangs, and each child is profiled.
// expect: child_leak inuse_space 4000000
// expect: churn inuse_space 0
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

static atomic_int stop;

SITE void churn(void)
{
    free(keep(malloc(64)));
}
SITE void child_leak(void)
{
    keep(malloc(100000));
}

static void *worker(void *unused)
{
    for (int i = 0; i < 300000 && !stop; i++)
        churn();
    return unused;
}

int main(void)
{
    pthread_t threads[4];
    int clean = 0, status;
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, worker, NULL);
    for (int i = 0; i < 40; i++) {
        if (fork() == 0) {
            child_leak();
            _exit(0);
        }
        clean += wait(&status) > 0 && status == 0;
    }
    stop = 1;
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    printf("clean children %d\n", clean);
}

// One thread waits for a mutex inside the loader's lock while another, holding that
// mutex, allocates from a new call site. An unwinder that takes the loader's lock hangs.
// expect: under_mutex inuse_space 5000
#define _GNU_SOURCE
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#include "site.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t inside;

static int visit(struct dl_phdr_info *module, size_t size, void *unused)
{
    sem_post(&inside);
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    return 1;
}

static void *list_modules(void *unused)
{
    dl_iterate_phdr(visit, NULL);
    return unused;
}

SITE void under_mutex(void)
{
    keep(malloc(5000));
}

int main(void)
{
    pthread_t thread;
    sem_init(&inside, 0, 0);
    pthread_mutex_lock(&mutex);
    pthread_create(&thread, NULL, list_modules, NULL);
    sem_wait(&inside);
    under_mutex();
    pthread_mutex_unlock(&mutex);
    pthread_join(thread, NULL);
    puts("no deadlock");
}

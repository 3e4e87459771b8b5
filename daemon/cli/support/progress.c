#include "daemon/cli/support/progress.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "daemon/base/escape.h"

enum { LONGEST_PATH = 50 };

static struct {
    bool is_running;
    const char *verb, *path;
    pthread_t thread;
    sem_t ended;
} step;

static bool ends_by(const struct timespec *deadline)
{
    while (sem_clockwait(&step.ended, CLOCK_MONOTONIC, deadline) < 0)
        if (errno != EINTR)
            return errno != ETIMEDOUT;
    return true;
}

static void *tick(void *unused)
{
    struct timespec deadline;
    unsigned seconds = 0;

    clock_gettime(CLOCK_MONOTONIC, &deadline);
    for (deadline.tv_sec++; !ends_by(&deadline); deadline.tv_sec++) {
        fprintf(stderr, "\rheaptap: %s ", step.verb);
        escape_write_clipped(stderr, ESCAPE_TERMINAL, step.path, LONGEST_PATH);
        fprintf(stderr, "… %u s", ++seconds);
    }
    if (seconds)
        fputs("\r\033[K", stderr);
    return unused;
}

void progress_begin(const char *verb, const char *path)
{
    const char *kind = getenv("TERM");

    if (!isatty(STDERR_FILENO) || (kind && strcmp(kind, "dumb") == 0))
        return;
    step.verb = verb;
    step.path = path;
    sem_init(&step.ended, 0, 0);
    step.is_running = pthread_create(&step.thread, NULL, tick, NULL) == 0;
}

void progress_end(void)
{
    if (!step.is_running)
        return;
    sem_post(&step.ended);
    pthread_join(step.thread, NULL);
    sem_destroy(&step.ended);
    step.is_running = false;
}

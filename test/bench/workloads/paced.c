// A service whose threads each time a malloc/free pair, and then sleep for a moment.
//
//   paced THREADS
//
// It prints its pid. For each line of input, it prints each thread's longest pair since the last,
// in nanoseconds.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { MOST_THREADS = 16, SLEEP_MICROSECONDS = 500 };

static atomic_long longest[MOST_THREADS];

static long now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void *serve(void *argument)
{
    for (atomic_long *own = argument;; usleep(SLEEP_MICROSECONDS)) {
        long start = now_ns();
        void *volatile block = malloc(1000);
        free(block);

        long elapsed = now_ns() - start;
        if (elapsed > *own)
            *own = elapsed;
    }
    return NULL;
}

int main(int argc, char **argv)
{
    int threads = argc == 2 ? atoi(argv[1]) : 0;

    if (threads < 1 || threads > MOST_THREADS)
        return 2;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (int i = 0; i < threads; i++)
        pthread_create(&(pthread_t){0}, NULL, serve, &longest[i]);

    setlinebuf(stdout);
    printf("%d\n", getpid());
    for (char line[16]; fgets(line, sizeof line, stdin); putchar('\n'))
        for (int i = 0; i < threads; i++)
            printf("%ld ", atomic_exchange(&longest[i], 0));
    return 0;
}

// Allocation-bound workload: THREADS threads each replace random slots of a 4096-block working
// set, PAIRS times, from 256 distinct call stacks that are about 20 frames deep. Blocks are 16 to
// 512 bytes. Prints ns per malloc/free pair.
//
//   churn [PAIRS [THREADS]]
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define FRAME static __attribute__((noipa)) void
#define NO_TAIL_CALL() __asm__ volatile("")

enum { SLOTS = 4096, LEVELS = 8, BURST = 256 };

struct worker {
    uint64_t random;
    void *slots[SLOTS];
};

static long pairs = 20000000;

static uint64_t next_random(struct worker *worker)
{
    worker->random ^= worker->random << 13;
    worker->random ^= worker->random >> 7;
    worker->random ^= worker->random << 17;
    return worker->random;
}

FRAME burst(struct worker *worker)
{
    for (int i = 0; i < BURST; i++) {
        uint64_t random = next_random(worker);
        void **slot = &worker->slots[random % SLOTS];
        free(*slot);
        *slot = malloc(16 + (random >> 32) % 497);
        *(volatile char *)*slot = 1;
    }
}

FRAME descend(struct worker *worker, unsigned path, int level);

FRAME left(struct worker *worker, unsigned path, int level)
{
    descend(worker, path, level);
    NO_TAIL_CALL();
}

FRAME right(struct worker *worker, unsigned path, int level)
{
    descend(worker, path, level);
    NO_TAIL_CALL();
}

FRAME descend(struct worker *worker, unsigned path, int level)
{
    if (level == 0)
        burst(worker);
    else
        (path & 1 ? left : right)(worker, path >> 1, level - 1);
    NO_TAIL_CALL();
}

static void *run(void *seed)
{
    struct worker *worker = calloc(1, sizeof *worker);

    worker->random = 0x9e3779b97f4a7c15u * ((uintptr_t)seed + 1);
    for (long done = 0; done < pairs; done += BURST)
        descend(worker, (unsigned)(next_random(worker) >> 40), LEVELS);
    return worker;
}

static double now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

int main(int argc, char **argv)
{
    int threads = argc > 2 ? atoi(argv[2]) : 1;
    if (argc > 1)
        pairs = atol(argv[1]);

    pthread_t *others = calloc(threads, sizeof *others);
    double start = now_ns();
    for (long i = 1; i < threads; i++)
        pthread_create(&others[i], NULL, run, (void *)i);
    run(NULL);
    for (int i = 1; i < threads; i++)
        pthread_join(others[i], NULL);

    printf("%.2f ns/pair\n", (now_ns() - start) / pairs);
    return 0;
}

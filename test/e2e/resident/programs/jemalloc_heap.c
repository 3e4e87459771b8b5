// Four threads each fill 16 MiB with blocks of many sizes, and free nine in ten. It then prints, as
// JSON, jemalloc's statistics and every block, and waits for its input to end.
//
// Usage: jemalloc_heap [flush | busy | huge]. The threads then empty their caches, or go on
// allocating. With `huge`, the first two blocks of each have 1 GiB, and are hardly touched.
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int mallctl(const char *name, void *old, size_t *old_size, void *new, size_t new_size);
size_t nallocx(size_t size, int flags);

enum { THREADS = 4, BYTES = 16 << 20, MOST_BLOCKS = 20000, KEPT_ONE_IN = 10 };
enum { HUGE_SIZE = 1 << 30, TOUCHED = 1 << 20 };

struct worker {
    unsigned seed;
    size_t count;
    struct block {
        char *address;
        size_t size;
    } blocks[MOST_BLOCKS];
};

static struct worker workers[THREADS];
static pthread_barrier_t ready;
static const char *mode = "";

static struct block new_block(struct worker *worker)
{
    if (worker->count < 2 && strcmp(mode, "huge") == 0)
        return (struct block){memset(malloc(HUGE_SIZE), 1, TOUCHED), HUGE_SIZE};

    unsigned bits = rand_r(&worker->seed) % 200 ? 3 + rand_r(&worker->seed) % 10 : 17;
    size_t size = nallocx(1 + (size_t)rand_r(&worker->seed) % (1U << bits), 0);

    return (struct block){memset(malloc(size), 1, size), size};
}

static void *work(void *argument)
{
    struct worker *worker = argument;

    for (size_t bytes = 0; bytes < BYTES && worker->count < MOST_BLOCKS; worker->count++) {
        worker->blocks[worker->count] = new_block(worker);
        bytes += worker->blocks[worker->count].size % HUGE_SIZE;
    }
    for (size_t i = 0; i < worker->count; i++)
        if (i % KEPT_ONE_IN)
            free(worker->blocks[i].address);
    if (strcmp(mode, "flush") == 0)
        mallctl("thread.tcache.flush", NULL, NULL, NULL, 0);

    pthread_barrier_wait(&ready);
    pthread_barrier_wait(&ready);
    while (strcmp(mode, "busy") == 0) {
        for (size_t i = 1; i < worker->count; i += KEPT_ONE_IN)
            worker->blocks[i] = new_block(worker);
        for (size_t i = 1; i < worker->count; i += KEPT_ONE_IN)
            free(worker->blocks[i].address);
    }
    pause();
    return NULL;
}

static size_t statistic(const char *name)
{
    size_t value = 0;
    size_t size = sizeof value;

    if (mallctl(name, &value, &size, NULL, 0))
        abort();
    return value;
}

static void print_statistics(void)
{
    uint64_t epoch = 1;
    size_t page = statistic("arenas.page");

    // Arena 4096 stands for all of them.
    mallctl("epoch", NULL, NULL, &epoch, sizeof epoch);
    printf("\"allocated\": %zu, ", statistic("stats.allocated"));
    printf("\"active\": %zu, ", statistic("stats.active"));
    printf("\"base\": %zu, ", statistic("stats.arenas.4096.base"));
    printf("\"internal\": %zu, ", statistic("stats.arenas.4096.internal"));
    printf("\"cached\": %zu, ", statistic("stats.arenas.4096.tcache_bytes"));
    printf("\"dirty\": %zu", page * statistic("stats.arenas.4096.pdirty"));
}

int main(int argc, char **argv)
{
    static char buffer[BUFSIZ];
    const char *separator = "";

    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    if (argc > 1)
        mode = argv[1];
    pthread_barrier_init(&ready, NULL, THREADS + 1);
    for (unsigned i = 0; i < THREADS; i++) {
        pthread_t thread;
        workers[i].seed = i;
        pthread_create(&thread, NULL, work, &workers[i]);
    }
    pthread_barrier_wait(&ready);

    printf("{\"blocks\": [");
    for (const struct worker *worker = workers; worker < workers + THREADS; worker++)
        for (size_t i = 0; i < worker->count; i++, separator = ", ")
            printf("%s[%zu, %zu, %d]", separator, (size_t)worker->blocks[i].address,
                   worker->blocks[i].size, i % KEPT_ONE_IN == 0);
    printf("], ");
    print_statistics();
    puts("}");
    fflush(stdout);

    pthread_barrier_wait(&ready);
    return (int)read(STDIN_FILENO, buffer, 1);
}

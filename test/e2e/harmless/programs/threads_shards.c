// Threads with arenas of their own, whose samples therefore go through different shards.
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/resource.h>

#include "scenario.h"

enum { WORKERS = 6, BLOCKS = 20, TURNS = 3000 };

ALLOCATOR(baton, 10000)
ALLOCATOR(held, 1000)
ALLOCATOR(passing, 200)
ALLOCATOR(in_child, 30)

static pthread_t threads[WORKERS];
static void *blocks[WORKERS][BLOCKS];
static atomic_int turn, ready;
static atomic_bool is_over;

static void start_workers(void *(*work)(void *))
{
    for (long i = 0; i < WORKERS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
}

static void join_workers(void)
{
    is_over = true;
    for (int i = 0; i < WORKERS; i++)
        pthread_join(threads[i], NULL);
}

// The ring is one, and the shards' pool another.
static void print_large_shared_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    unsigned long start, end;
    char line[512];
    int count = 0;

    while (fgets(line, sizeof line, maps))
        count += strstr(line, "heaptap-ring") && sscanf(line, "%lx-%lx", &start, &end) == 2 &&
                 end - start > 1 << 20;
    fclose(maps);
    printf("%d\n", count);
}

// One frees a block just before the next allocates one, so any other order has a higher peak.
static void *take_turns(void *number)
{
    void **mine = blocks[(long)number];

    for (int next = (int)(long)number; next < TURNS; next += WORKERS) {
        while (turn != next)
            sched_yield();
        for (int i = 0; i < BLOCKS; i++)
            mine[i] = baton();
        for (int i = 0; i < BLOCKS; i++)
            free(mine[i]);
        turn++;
    }
    return NULL;
}

SCENARIO(relay)
{
    start_workers(take_turns);
    join_workers();
    print_large_shared_mappings();
}

static void *hold_and_churn(void *number)
{
    for (int i = 0; i < BLOCKS; i++)
        blocks[(long)number][i] = held();
    for (ready++; !is_over;)
        free(passing());
    return NULL;
}

static void start_holders(void)
{
    start_workers(hold_and_churn);
    while (ready < WORKERS)
        sched_yield();
}

static void *replace_one(void *number)
{
    free(blocks[(long)number][0]);
    return in_child();
}

SCENARIO(forks)
{
    start_holders();
    for (int i = 0; i < 10; i++) {
        pid_t child = fork();
        if (child == 0) {
            start_workers(replace_one);
            join_workers();
            _exit(0);
        }
        await_success(child);
    }
    join_workers();
}

// A block this large gets a mapping of its own, far from its arena.
SITE static void *moved(void *block)
{
    return keep(realloc(block, 1 << 20));
}

SCENARIO(moves)
{
    start_holders();
    for (int i = 0; i < WORKERS; i++)
        blocks[i][0] = moved(blocks[i][0]);
    join_workers();
}

static void *churn_a_while(void *unused)
{
    for (int i = 0; i < 100000; i++)
        free(passing());
    return unused;
}

// It answers each letter of its input: "b" begins endless churn, "e" ends it, "f" floods, and "s"
// takes a sample at any interval.
SCENARIO(obeys)
{
    for (char order; read(0, &order, 1) == 1; dprintf(1, "%c\n", order)) {
        is_over = false;
        if (order == 's')
            free(keep(malloc(1 << 30)));
        if (order == 'b' || order == 'f')
            start_workers(order == 'b' ? hold_and_churn : churn_a_while);
        if (order == 'e' || order == 'f')
            join_workers();
    }
}

static void *fork_and_limit(void *unused)
{
    held();
    pid_t child = fork();
    if (child == 0) {
        char pages[64] = "";
        REQUIRE(read(open("/proc/self/statm", O_RDONLY), pages, sizeof pages - 1) > 0);
        rlim_t limit = strtoul(pages, NULL, 10) * getpagesize() + (4 << 20);
        REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}) == 0);
        in_child();
        _exit(0);
    }
    await_success(child);
    return unused;
}

SCENARIO(limited_child)
{
    held();
    REQUIRE(pthread_create(threads, NULL, fork_and_limit, NULL) == 0);
    pthread_join(threads[0], NULL);
}

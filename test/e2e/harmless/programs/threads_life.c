// Threads that start, end, are cancelled, take names and hand blocks to each other.
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "scenario.h"

enum { WORKERS = 4, ROUNDS = 2500, SHELVES = 8 };

ALLOCATOR(kept, 1000)
ALLOCATOR(passing, 200)
ALLOCATOR(at_thread_exit, 30)

static void run_workers(void *(*work)(void *))
{
    pthread_t threads[WORKERS];

    for (long i = 0; i < WORKERS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    for (int i = 0; i < WORKERS; i++)
        pthread_join(threads[i], NULL);
}

static void *allocate_once(void *unused)
{
    kept();
    return unused;
}

static long private_kib(void)
{
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");

    REQUIRE(file && fscanf(file, "%*d %*d %*d %*d %*d %ld", &pages) == 1);
    fclose(file);
    return pages * (getpagesize() / 1024);
}

// The first 64 threads get buffers of their own. A page left behind by each of the others would add
// 7,600 KiB.
SCENARIO(short_lived)
{
    long settled = 0;

    mallopt(M_ARENA_MAX, 1);
    for (int i = 0; i < 2000 / WORKERS; i++) {
        run_workers(allocate_once);
        settled = i * WORKERS < 100 ? private_kib() : settled;
    }
    REQUIRE(private_kib() - settled < 6000);
}

static pthread_key_t key;

// It sets the key again, so it runs in every round of destructors.
static void destroy_value(void *block)
{
    static __thread int rounds;

    free(block);
    at_thread_exit();
    if (++rounds < PTHREAD_DESTRUCTOR_ITERATIONS)
        pthread_setspecific(key, passing());
}

static void *set_value(void *unused)
{
    pthread_setspecific(key, passing());
    pthread_exit(unused);
}

SCENARIO(destructors)
{
    pthread_key_create(&key, destroy_value);
    run_workers(set_value);
}

static void *allocate_while_cancelled(void *has_finished)
{
    pthread_cancel(pthread_self());
    pthread_cleanup_push(free, passing());
    for (int i = 0; i < ROUNDS; i++)
        free(passing());
    kept();
    *(bool *)has_finished = true;
    pthread_testcancel();
    pthread_cleanup_pop(0);
    return NULL;
}

SCENARIO(cancellation)
{
    pthread_t thread;
    bool has_finished = false;
    void *result;

    pthread_create(&thread, NULL, allocate_while_cancelled, &has_finished);
    pthread_join(thread, &result);
    REQUIRE(result == PTHREAD_CANCELED && has_finished);
    kept();
}

static void *_Atomic shelves[SHELVES];

SITE static void *resized(void *block)
{
    return keep(realloc(block, 1000));
}

// The blocks that it keeps take addresses that others have just used.
static void *trade(void *unused)
{
    for (int i = 0; i < ROUNDS; i++) {
        void *taken = atomic_exchange(&shelves[i % SHELVES], passing());
        free(atomic_exchange(&shelves[(i + 1) % SHELVES], resized(taken)));
        if (i % 100 == 0)
            kept();
    }
    return unused;
}

SCENARIO(trading)
{
    run_workers(trade);
    for (int i = 0; i < SHELVES; i++)
        free(shelves[i]);
}

static void *take_name(void *number)
{
    static const char *const names[WORKERS] = {"audio", "fifteen letters", "<b>\"%s\"", "größe"};

    pthread_setname_np(pthread_self(), names[(long)number]);
    for (int i = 0; i < 100 * ((long)number + 1); i++)
        kept();
    return NULL;
}

SCENARIO(names)
{
    run_workers(take_name);
}

static void *outlive(void *main_thread)
{
    pthread_join((pthread_t)main_thread, NULL);
    kept();
    return NULL;
}

SCENARIO(main_leaves_first)
{
    pthread_t thread;

    pthread_create(&thread, NULL, outlive, (void *)pthread_self());
    pthread_exit(NULL);
}

static atomic_int rounds_done;

static void *churn_for_ever(void *unused)
{
    for (;; rounds_done++)
        free(passing());
    return unused;
}

SCENARIO(exit_while_busy)
{
    pthread_t thread;

    for (int i = 0; i < WORKERS; i++)
        pthread_create(&thread, NULL, churn_for_ever, NULL);
    while (rounds_done < 1000)
        sched_yield();
    kept();
}

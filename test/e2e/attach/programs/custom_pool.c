// A pool allocator that knows nothing of heaptap, and a function for each way of using it.
//
//     custom_pool [wait] [many]
//
// With `wait` it first calls malloc until a line comes, and it ends when its input does. With
// -DLIBRARY this is only the pool, and with -DHOST only the rest.
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

// A private function is left open to -fipa-ra, by which callers keep values in scratch registers.
// With -Os one could start in the last bytes of a cache line, where no jump can be written.
#if defined(LIBRARY) || defined(HOST)
#define POOL_FUNCTION __attribute__((noinline))
#elif defined(__clang__)
#define POOL_FUNCTION static __attribute__((noinline))
#else
#define POOL_FUNCTION static __attribute__((noinline, noclone, aligned(8)))
#endif

enum { CAPACITY = 1 << 26, THREADS = 3 };

struct pool {
    char bytes[CAPACITY];
    atomic_size_t used, given;
};

POOL_FUNCTION void *pool_take(struct pool *pool, size_t size);
POOL_FUNCTION void pool_give(struct pool *pool, void *block);
POOL_FUNCTION void *pool_take_array(struct pool *pool, size_t count, size_t size);
POOL_FUNCTION void *pool_take_padded(struct pool *pool, size_t size);
POOL_FUNCTION void *pool_resize(struct pool *pool, void *block, size_t size);
POOL_FUNCTION void *pool_take_or_jump(struct pool *pool, size_t size, jmp_buf *failure);
POOL_FUNCTION void *pool_take_oddly(struct pool *pool, double weight, long a, long b, long c,
                                    long d, long e, long f, size_t size, float share);
POOL_FUNCTION void *slab_take(struct pool *pool, size_t size);
POOL_FUNCTION void slab_give(struct pool *pool, void *block);

#ifndef HOST
POOL_FUNCTION void *pool_take(struct pool *pool, size_t size)
{
    return size > CAPACITY ? NULL : pool->bytes + atomic_fetch_add(&pool->used, size);
}

POOL_FUNCTION void pool_give(struct pool *pool, void *block)
{
    pool->given += block != NULL;
}

POOL_FUNCTION void *pool_take_array(struct pool *pool, size_t count, size_t size)
{
    return keep(pool_take(pool, count * size));
}

POOL_FUNCTION void *pool_take_padded(struct pool *pool, size_t size)
{
    return pool_take(pool, size + 8);
}

POOL_FUNCTION void *pool_resize(struct pool *pool, void *block, size_t size)
{
    void *moved = pool_take(pool, size);

    if (moved)
        pool_give(pool, block);
    return moved;
}

POOL_FUNCTION void *pool_take_or_jump(struct pool *pool, size_t size, jmp_buf *failure)
{
    void *block = pool_take(pool, size);

    if (!block)
        longjmp(*failure, 1);
    return block;
}

POOL_FUNCTION void *pool_take_oddly(struct pool *pool, double weight, long a, long b, long c,
                                    long d, long e, long f, size_t size, float share)
{
    bool is_intact =
        weight == 0.5 && share == 0.25F && a == 1 && b == 2 && c == 3 && d == 4 && e == 5 && f == 6;
    return is_intact ? keep(pool_take(pool, size)) : NULL;
}

POOL_FUNCTION void *slab_take(struct pool *pool, size_t size)
{
    return (char *)pool_take(pool, size + 16) + 16;
}

POOL_FUNCTION void slab_give(struct pool *pool, void *block)
{
    pool_give(pool, (char *)block - 16);
}
#endif

#ifndef LIBRARY
static struct pool pool;
static volatile size_t one = 1; // so that no argument is a constant

static void *need(void *block)
{
    if (!block)
        abort();
    return block;
}

SITE static void kept(void)
{
    for (int i = 0; i < 10; i++)
        need(pool_take(&pool, 100));
}

SITE static void dropped(void)
{
    for (int i = 0; i < 20; i++)
        pool_give(&pool, need(pool_take(&pool, 50)));
    pool_give(&pool, keep(NULL));
}

SITE static void nested(void)
{
    need(pool_take_array(&pool, 12 * one, 25 * one));
}

SITE static void tail_called(void)
{
    need(pool_take_padded(&pool, 700 * one));
}

SITE static void grown(void)
{
    need(pool_resize(&pool, need(pool_take(&pool, 10)), 1000));
}

SITE static void failed(void)
{
    if (pool_resize(&pool, need(pool_take(&pool, 64)), 2 * (size_t)CAPACITY) ||
        pool_take(&pool, 2 * (size_t)CAPACITY))
        abort();
}

SITE static void odd_arguments(void)
{
    long n = (long)one;
    need(pool_take_oddly(keep(&pool), 0.5 * (double)n, n, n + 1, n + 2, n + 3, n + 4, n + 5,
                         900 * one, 0.25F * (float)n));
}

// More values are live across the calls than there are registers that a callee must save.
SITE static void crowded(void)
{
    static volatile long whole[10] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
    static volatile double real[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    long a = whole[0], b = whole[1], c = whole[2], d = whole[3], e = whole[4], f = whole[5],
         g = whole[6], h = whole[7], i = whole[8], j = whole[9];
    double p = real[0], q = real[1], r = real[2], s = real[3], t = real[4], u = real[5],
           v = real[6], w = real[7];

    pool_give(&pool, pool_take(&pool, 44));
    __asm__ volatile(""
                     : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f), "+r"(g), "+r"(h),
                       "+r"(i), "+r"(j));
    if (a != 1 || b != 2 || c != 3 || d != 4 || e != 5 || f != 6 || g != 7 || h != 8 || i != 9 ||
        j != 10 || p != 1 || q != 2 || r != 3 || s != 4 || t != 5 || u != 6 || v != 7 || w != 8)
        abort();
}

SITE static void in_two_heaps(void)
{
    need(slab_take(&pool, 200 * one));
    slab_give(&pool, need(slab_take(&pool, 300 * one)));
}

// Its call is deeper in the stack than the one that was abandoned.
SITE static void take_deeper(void)
{
    char room[1 << 14];

    keep(room);
    need(pool_take(&pool, 33));
}

SITE static void after_jump(void)
{
    jmp_buf failure;

    if (!setjmp(failure))
        need(pool_take_or_jump(&pool, 2 * one * CAPACITY, &failure));
    take_deeper();
    need(pool_take_or_jump(&pool, 22 * one, &failure));
}

SITE static void *in_thread(void *unused)
{
    for (int i = 0; i < 500; i++) {
        need(pool_take(&pool, 8));
        pool_give(&pool, need(pool_take(&pool, 8)));
    }
    return unused;
}

SITE static void in_child(void)
{
    need(pool_take(&pool, 77));
}

SITE static void many(void)
{
    for (int i = 0; i < 100000; i++) {
        need(pool_take(&pool, 100));
        pool_give(&pool, need(pool_take_array(&pool, 4 * one, 50 * one)));
    }
}

static void use_threads_and_fork(void)
{
    pthread_t threads[THREADS];
    int status = 0;

    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, in_thread, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    if (fork() == 0) {
        in_child();
        _exit(0);
    }
    if (wait(&status) < 0 || status != 0)
        abort();
}

int main(int argc, char **argv)
{
    bool waits = argc > 1 && strcmp(argv[1], "wait") == 0;

    setvbuf(stdout, NULL, _IOLBF, 0);
    if (waits)
        puts("ready");
    while (waits && poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 1) <= 0)
        free(keep(malloc(1)));

    if (strcmp(argv[argc - 1], "many") == 0)
        many();
    kept();
    dropped();
    nested();
    tail_called();
    grown();
    failed();
    odd_arguments();
    crowded();
    in_two_heaps();
    after_jump();
    use_threads_and_fork();
    puts("done");
    while (waits && getchar() != EOF)
        continue;
}
#endif

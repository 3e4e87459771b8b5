// Allocators that are hard to describe, or that the compiler has changed. It prints a line when it
// runs. Built with -DSECOND, it is a second file of the same program.
#include <stdint.h>
#include <stdio.h>

#include "site.h"

#define EXPORTED __attribute__((used)) SITE

static char arena[1 << 16];
static size_t used;

static inline __attribute__((always_inline)) void *bump(size_t size)
{
    used += size;
    return keep(arena + used - size);
}

static EXPORTED void *twin_take(size_t size)
{
    return bump(size);
}

void from_second_file(void);

#ifdef SECOND
void from_second_file(void)
{
    keep(twin_take(20));
}
#else
struct pool {
    size_t taken;
};
struct label {
    const char *text;
    size_t length;
};
struct span {
    void *start, *end, *limit;
};

EXPORTED void *pool_take(struct pool *pool, size_t size)
{
    pool->taken++;
    return bump(size);
}

void *pool_alias(struct pool *pool, size_t size) __attribute__((alias("pool_take")));

EXPORTED void pool_give(struct pool *pool, void *block, size_t size)
{
    pool->taken -= block && size;
}

EXPORTED struct span span_take(size_t size)
{
    return (struct span){bump(size)};
}

EXPORTED int store_take(void **block, size_t size)
{
    *block = bump(size);
    return 0;
}

EXPORTED void *weighted_take(double weight, size_t size, size_t alignment)
{
    return bump(weight > 0 ? size : alignment);
}

EXPORTED void *labelled_take(struct label label, size_t size)
{
    return bump(size + (label.text == NULL) * label.length);
}

EXPORTED void *spanned_take(struct span span, long a, long b, long c, long d, long e, long f,
                            size_t size)
{
    return bump(span.start ? (size_t)(a + b + c + d + e + f) : size);
}

EXPORTED void *narrow_take(uint32_t count, int size)
{
    return bump((size_t)count * (size_t)size);
}

// Its one caller passes the same pool, so the compiler drops that argument.
static __attribute__((noinline)) void *private_take(struct pool *pool, size_t size)
{
    pool->taken++;
    return bump(size);
}

__attribute__((used)) void inlined_give(void *block)
{
    used -= block == arena;
}

__attribute__((used)) void *wrapped_take(size_t size)
{
    return bump(size);
}

EXPORTED void *wrapping_take(size_t count, size_t size)
{
    return keep(wrapped_take(count * size));
}

static void *(*choose_take(void))(size_t)
{
    return twin_take;
}

void *indirect_take(size_t size) __attribute__((ifunc("choose_take")));

// The first is a loop back into its own first bytes, and nothing follows it to spare.
__asm__(".text\n.p2align 4\n"
        ".type tight_take, @function\n"
        "tight_take: xchg %eax, %edi\n1: cltd\nloop 1b\nret\n"
        ".size tight_take, . - tight_take\n"
        ".type sizeless_take, @function\n"
        "sizeless_take: mov $0, %eax\nret\n");

int main(int argc, char **argv)
{
    static struct pool pool, private_pool;
    size_t one = (size_t)argc;
    uint64_t junk = (uint64_t)argc << 40;
    void *(*narrow_as_wide)(uint64_t, uint64_t) = keep((void *)narrow_take);

    (void)argv;
    pool_give(&pool, pool_take(&pool, 100), 100);
    inlined_give(pool_take(&pool, 200));
    keep(weighted_take(0.5, 300, 16));
    keep(labelled_take((struct label){"label", 5}, 400));
    keep(spanned_take((struct span){0}, 1, 2, 3, 4, 5, 6, 500));
    keep(narrow_as_wide(junk + 6, junk + 100));
    keep(private_take(&private_pool, 300 * one));
    keep(private_take(&private_pool, 400 * one));
    keep(wrapping_take(8, 100));
    keep(twin_take(10));
    from_second_file();
    printf("ran %zu\n", private_pool.taken);
}
#endif

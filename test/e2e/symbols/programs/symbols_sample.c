// Code to be symbolized, not run: nested inlining, and functions that gcc clones and splits.
#include <stdlib.h>

void *volatile kept;

static inline __attribute__((always_inline)) void inner(size_t size)
{
    kept = malloc(size);
}

static inline __attribute__((always_inline)) void outer(size_t size)
{
    for (size_t i = 0; i < size; i++)
        inner(size + i);
}

static __attribute__((noinline)) void cloned(size_t size, int factor)
{
    outer(size * factor);
    if (!kept)
        abort();
}

void discarded(void);
void discarded(void)
{
#ifdef LARGE_UNUSED_FUNCTION
#define TEN(statement)                                                                        \
    statement statement statement statement statement statement statement statement statement \
        statement
    TEN(TEN(TEN(kept = malloc(1);)))
#endif
}

int main(int argc, char **argv)
{
    cloned(argc, 3);
    cloned(argv[0][0], 3);
    outer(argc);
    return 0;
}

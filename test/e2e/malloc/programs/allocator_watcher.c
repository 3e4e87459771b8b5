// A preload that passes malloc on, as tracing tools do, and prints how many calls of 256 bytes it
// saw. With -DONTO=NAME it builds malloc on that function instead.
#include <dlfcn.h>
#include <stdio.h>

#define QUOTE(name) #name
#define NAME_OF(name) QUOTE(name)
#ifndef ONTO
#define ONTO malloc
#endif

static long calls;

void *malloc(size_t size)
{
    void *(*next)(size_t, int) = dlsym(RTLD_NEXT, NAME_OF(ONTO));
    void *block = next(size, 0);

    calls += block && size == 256;
    return block;
}

void *aligned_alloc(size_t alignment, size_t size)
{
    void *(*next)(size_t, size_t) = dlsym(RTLD_NEXT, "aligned_alloc");
    void *block = next(alignment, size);

    calls += block && size == 256;
    return block;
}

__attribute__((destructor)) static void report(void)
{
    if (calls)
        fprintf(stderr, "watched: %ld\n", calls);
}

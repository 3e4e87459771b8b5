// Holds known blocks in malloc's heap and in one of its own, for `heaptap top` to show.
//
// It prints "ready" and then obeys bytes on standard input: 'a' allocates and prints "done", and
// 'x' exits with 3. With an argument it allocates at once, and waits for a signal.
#include <heaptap/heap_profile.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "site.h"

enum { KIB = 1024, MIB = 1024 * KIB };

SITE void *make_buffer(size_t size)
{
    return keep(malloc(size));
}

SITE void load_images(void)
{
    keep(make_buffer(3 * MIB));
}

SITE void load_sounds(void)
{
    keep(make_buffer(1 * MIB));
}

SITE void make_nodes(void)
{
    for (int i = 0; i < 1000; i++)
        keep(malloc(KIB));
}

SITE void use_scratch(void)
{
    free(keep(malloc(8 * MIB)));
}

SITE void fill_pool(uint32_t pool)
{
    AHeapProfile_reportAllocation(pool, 1, 512 * KIB);
    keep(NULL);
}

static void allocate(uint32_t pool)
{
    load_images();
    load_sounds();
    make_nodes();
    use_scratch();
    fill_pool(pool);
}

int main(int argc, char **argv)
{
    uint32_t pool = AHeapProfile_registerHeap(AHeapInfo_create("pool\033[2J"));
    char order;

    (void)argv;
    setvbuf(stdout, NULL, _IONBF, 0);
    puts("ready");
    if (argc > 1) {
        allocate(pool);
        pause();
    }
    while (read(STDIN_FILENO, &order, 1) == 1 && order != 'x') {
        allocate(pool);
        puts("done");
    }
    return 3;
}

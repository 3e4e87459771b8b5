// Reallocates on an ordinary heap or an exact one, and prints what the exact one then holds.
#include <stdio.h>
#include <string.h>

#include <heaptap/heaptap.h>

#include "site.h"

static uint32_t heap;

// `meanwhile` stands for another thread, which runs before the allocator has returned.
static inline __attribute__((always_inline)) void reallocate(uint64_t old, uint64_t id,
                                                             uint64_t size, void (*meanwhile)(void))
{
    struct heaptap_realloc call;

    heaptap_begin_realloc(&call, heap, old);
    if (meanwhile)
        meanwhile();
    heaptap_end_realloc(&call, id, size, NULL);
    keep(&heap);
}

static SITE void first(void)
{
    for (uint64_t id = 1; id <= 4; id++)
        reallocate(0, id, 100, NULL);
}

static SITE void reuse(void)
{
    reallocate(0, 1, 7, NULL);
}

static SITE void move(void)
{
    reallocate(1, 11, 1000, reuse);
}

static SITE void grow_in_place(void)
{
    reallocate(2, 2, 20000, NULL);
}

static SITE void fail(void)
{
    reallocate(3, 0, 300000, NULL);
    reallocate(0, 0, 300000, NULL);
}

int main(int argc, char **argv)
{
    bool is_exact = argc > 1 && strcmp(argv[1], "exact") == 0;
    struct heaptap_totals totals = {0};
    struct heaptap_block before = {0};
    struct heaptap_block after = {0};

    heap =
        (is_exact ? heaptap_register_exact : AHeapProfile_registerHeap)(AHeapInfo_create("pool"));
    heaptap_configure(heap, &(struct heaptap_options){.depth = 8, .checks = HEAPTAP_CHECK_USE});
    first();
    move();
    grow_in_place();
    heaptap_find(heap, 3, &before);
    fail();
    heaptap_find(heap, 3, &after);
    reallocate(4, 0, 0, NULL);

    heaptap_get_totals(heap, HEAPTAP_ALL_TAGS, &totals);
    printf("%" PRIu64 " %" PRIu64 " %d\n", totals.bytes, heaptap_count_findings(heap),
           after.frame_count > 1 && after.frames == before.frames);
    return 0;
}

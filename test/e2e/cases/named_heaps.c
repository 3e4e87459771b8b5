// A program written for heapprofd's API builds unchanged. Ids are opaque and per heap.
// build: cc -std=c11 -O2 -g $SRC -o case $(pkg-config --cflags --libs heaptap)
// expect: example.pool@from_pool alloc_space 100000
// expect: example.pool@from_pool inuse_space 50000
// expect: example.pool@from_pool inuse_objects 500
// expect: example.slab@from_slab inuse_space 7000
// expect: example.slab@reuse_id alloc_space 30
// expect: example.slab@reuse_id inuse_space 20
// expect: example.slab@presampled inuse_space 65536
// expect: bad_heaps alloc_space 0
#include <perfetto/heap_profile.h>
#include <stdio.h>
#include <string.h>

#include "site.h"

static uint32_t pool, slab;

SITE void from_pool(void)
{
    for (uint64_t id = 0; id < 1000; id++)
        AHeapProfile_reportAllocation(pool, id, 100);
}

SITE void from_slab(void)
{
    for (uint64_t id = 0; id < 1000; id++)
        AHeapProfile_reportAllocation(slab, id, 7);
}

SITE void reuse_id(void)
{
    AHeapProfile_reportAllocation(slab, UINT64_MAX, 10);
    AHeapProfile_reportAllocation(slab, UINT64_MAX, 20);
    keep(NULL);
}

SITE void presampled(void)
{
    AHeapProfile_reportSample(slab, 5000, 65536);
    keep(NULL);
}

SITE int bad_heaps(void)
{
    AHeapProfile_reportFree(UINT32_MAX, 1);
    return AHeapProfile_reportAllocation(AHeapProfile_registerHeap(NULL), 1, 100) +
           AHeapProfile_reportAllocation(UINT32_MAX, 1, 100) +
           AHeapProfile_reportSample(200, 1, 100);
}

int main(void)
{
    char name[HEAPPROFD_HEAP_NAME_SZ + 1] = {0};
    memset(name, 'x', HEAPPROFD_HEAP_NAME_SZ);
    pool = AHeapProfile_registerHeap(AHeapInfo_create("example.pool"));
    slab = AHeapProfile_registerHeap(AHeapInfo_create("example.slab"));
    from_pool();
    from_slab();
    for (uint64_t id = 0; id < 3000; id += 2)
        AHeapProfile_reportFree(pool, id);
    reuse_id();
    presampled();
    printf("%d %d %d\n", bad_heaps(), !AHeapInfo_create(""), !AHeapInfo_create(name));
}

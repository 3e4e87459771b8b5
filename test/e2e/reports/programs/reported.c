// Known figures on a heap named by the first argument, and 64 bytes on one named "other".
//
//                 peak    live   allocated
//     keeper      3000    3000        3000
//     spike       5000       0        5000
//     churner        0       0       10000    by way of wrapper()
#include <heaptap/heap_profile.h>

#include "site.h"

static uint32_t heap;

static SITE void keeper(void)
{
    for (uint64_t id = 1; id <= 3; id++)
        AHeapProfile_reportAllocation(heap, id, 1000);
    keep(&heap);
}

static SITE void spike(void)
{
    AHeapProfile_reportAllocation(heap, 4, 5000);
    AHeapProfile_reportFree(heap, 4);
}

static SITE void wrapper(void)
{
    AHeapProfile_reportAllocation(heap, 5, 100);
    keep(&heap);
}

static SITE void churner(void)
{
    for (int i = 0; i < 100; i++) {
        wrapper();
        AHeapProfile_reportFree(heap, 5);
    }
}

int main(int argc, char **argv)
{
    heap = AHeapProfile_registerHeap(AHeapInfo_create(argv[argc - 1]));
    keeper();
    spike();
    churner();

    AHeapProfile_reportAllocation(AHeapProfile_registerHeap(AHeapInfo_create("other")), 1, 64);
    return 0;
}

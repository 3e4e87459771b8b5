// One user of libheaptap, for an executable or a plugin. -DNAME names its heap and its function.
#include <heaptap/heap_profile.h>

#include "site.h"

#define TEXT(word) #word
#define QUOTED(macro) TEXT(macro)

// Leaves 1,000 bytes of 1,200 live, with the same block ids in every part. Returns its heap's id.
SITE uint32_t NAME(void)
{
    uint32_t heap = AHeapProfile_registerHeap(AHeapInfo_create(QUOTED(NAME)));

    AHeapProfile_reportAllocation(heap, 1, 1000);
    AHeapProfile_reportAllocation(heap, 2, 200);
    AHeapProfile_reportFree(heap, 2);
    return heap;
}

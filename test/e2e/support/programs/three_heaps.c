// Leaves 1,000 blocks in each of three named heaps and in malloc's.
#include <heaptap/heap_profile.h>
#include <stdlib.h>

#include "site.h"

SITE void fill(uint32_t audio, uint32_t video, uint32_t network)
{
    for (uint64_t id = 0; id < 1000; id++) {
        AHeapProfile_reportAllocation(audio, id, 100);
        AHeapProfile_reportAllocation(video, id, 200);
        AHeapProfile_reportAllocation(network, id, 300);
        keep(malloc(400));
    }
}

int main(void)
{
    fill(AHeapProfile_registerHeap(AHeapInfo_create("game.audio")),
         AHeapProfile_registerHeap(AHeapInfo_create("game.video")),
         AHeapProfile_registerHeap(AHeapInfo_create("network")));
}

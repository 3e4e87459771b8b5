// A full cache in a heap of its own, whose memory is not the process's. It drops its oldest entry
// for each new one. With an argument it also leaks, and reports the capacity that this takes.
#include <heaptap/heaptap.h>
#include <stdio.h>
#include <unistd.h>

#include "site.h"

enum { ENTRIES = 100000, ENTRY_SIZE = 8000, LEAK_SIZE = 20000 };

static uint32_t heap;

static SITE void replace_entry(uint64_t number)
{
    AHeapProfile_reportFree(heap, 2 * (number - ENTRIES));
    keep((void *)(uintptr_t)AHeapProfile_reportAllocation(heap, 2 * number, ENTRY_SIZE));
}

static SITE void forget_entry(uint64_t number)
{
    keep((void *)(uintptr_t)AHeapProfile_reportAllocation(heap, 2 * number + 1, LEAK_SIZE));
}

int main(int argc, char **argv)
{
    uint64_t capacity = (uint64_t)ENTRIES * ENTRY_SIZE;

    (void)argv;
    heap = AHeapProfile_registerHeap(AHeapInfo_create("device"));
    puts("ready");
    fflush(stdout);
    for (uint64_t number = ENTRIES;; number++, usleep(1000)) {
        replace_entry(number);
        if (argc > 1) {
            forget_entry(number);
            capacity += LEAK_SIZE;
        }
        heaptap_set_capacity(heap, capacity);
    }
}

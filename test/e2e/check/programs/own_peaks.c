// Tags and threads that each peak at another time, and heaps that have one name.
#include <heaptap/heaptap.h>
#include <pthread.h>

#include "scenario.h"

static uint32_t pool;

static uint32_t add_heap(const char *name)
{
    return AHeapProfile_registerHeap(AHeapInfo_create(name));
}

SITE static void hold(const char *tag, uint64_t blocks)
{
    heaptap_set_tag(heaptap_tag_named(tag));
    for (uint64_t id = 1; id <= blocks; id++)
        AHeapProfile_reportAllocation(pool, id, 1000);
    for (uint64_t id = 1; id <= blocks; id++)
        AHeapProfile_reportFree(pool, id);
}

static void *work(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    hold("c", 10);
    return unused;
}

SCENARIO(in_turn)
{
    pthread_t thread;

    pool = add_heap("pool");
    hold("a1", 30);
    hold("a1", 30);
    hold("a2", 20);
    hold("b", 100);
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
}

// With ids to spare, each pool may number its blocks from 1.
SCENARIO(pools)
{
    for (long i = strtol(arguments[2], NULL, 10); i > 0; i--)
        AHeapProfile_reportAllocation(add_heap("pool"), arguments[3] ? 1 : i, 100);
}

SCENARIO(too_many_names)
{
    for (int i = 0; i < 256; i++) {
        char name[16];
        snprintf(name, sizeof name, "pool%d", i);
        AHeapProfile_reportAllocation(add_heap(name), 1, 100);
    }
}

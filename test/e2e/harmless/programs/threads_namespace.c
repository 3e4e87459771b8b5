// Threads that another namespace's C library starts, and of which the program's knows nothing.
#include <dlfcn.h>
#include <pthread.h>

#include "extended.h"

enum { WORKERS = 4, ROUNDS = 200000, HELD = 100 };

static uint32_t heap;

REPORTER(report)

static void *work(void *first)
{
    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t id = (uintptr_t)first + round;
        REQUIRE(report(heap, id, 10) >= 0);
        if (round >= HELD)
            AHeapProfile_reportFree(heap, id - HELD);
    }
    return NULL;
}

SCENARIO(foreign_threads)
{
    void *library = dlmopen(LM_ID_NEWLM, "libc.so.6", RTLD_NOW);
    pthread_t threads[WORKERS];
    struct heaptap_totals totals;

    REQUIRE(library);
    __typeof__(pthread_create) *create = dlsym(library, "pthread_create");
    __typeof__(pthread_join) *join = dlsym(library, "pthread_join");
    heap = exact_heap("pool", (struct heaptap_options){.depth = 4});

    for (uintptr_t i = 0; i < WORKERS; i++)
        REQUIRE(create(&threads[i], NULL, work, (void *)(i * ROUNDS)) == 0);
    for (int i = 0; i < WORKERS; i++)
        REQUIRE(join(threads[i], NULL) == 0);

    REQUIRE(heaptap_get_totals(heap, HEAPTAP_ALL_TAGS, &totals) == 0);
    REQUIRE(totals.blocks == (uint64_t)WORKERS * HELD);
}

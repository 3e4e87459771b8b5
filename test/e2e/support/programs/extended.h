// What the programs that use <heaptap/heaptap.h> have in common.
#pragma once

#include <heaptap/heaptap.h>

#include "scenario.h"

// Details, as in WITH(.tag = tag).
#define WITH(...) (&(struct heaptap_details){__VA_ARGS__})

static inline uint32_t sampled_heap(const char *name)
{
    return AHeapProfile_registerHeap(AHeapInfo_create(name));
}

static inline uint32_t exact_heap(const char *name, struct heaptap_options options)
{
    uint32_t heap = heaptap_register_exact(AHeapInfo_create(name));

    REQUIRE(heaptap_configure(heap, &options) == 0);
    return heap;
}

// Defines a function that reports one block, and stays on its stack.
#define REPORTER(name)                                              \
    SITE static int name(uint32_t heap, uint64_t id, uint64_t size) \
    {                                                               \
        int result = heaptap_report(heap, id, size, NULL);          \
        keep(NULL);                                                 \
        return result;                                              \
    }

// A custom allocator for one thread of churn.c, which is compiled with these two functions in place
// of malloc and free. With REPORTED defined, it reports its blocks to heaptap.
#include <heaptap/heap_profile.h>

enum { BLOCK_SIZE = 512, BLOCKS = 8192 };

union block {
    union block *next_free;
    char bytes[BLOCK_SIZE];
};

static union block blocks[BLOCKS];
static union block *first_free;
static size_t used;

#ifdef REPORTED
static uint32_t heap;

__attribute__((constructor)) static void register_heap(void)
{
    heap = AHeapProfile_registerHeap(AHeapInfo_create("pool"));
}
#endif

void *pool_allocate(size_t size)
{
    union block *block = first_free;

    if (size > BLOCK_SIZE || (!block && used == BLOCKS))
        return NULL;
    if (block)
        first_free = block->next_free;
    else
        block = &blocks[used++];
#ifdef REPORTED
    AHeapProfile_reportAllocation(heap, (uintptr_t)block, size);
#endif
    return block;
}

void pool_free(void *memory)
{
    union block *block = memory;

    if (!block)
        return;
#ifdef REPORTED
    AHeapProfile_reportFree(heap, (uintptr_t)block);
#endif
    block->next_free = first_free;
    first_free = block;
}

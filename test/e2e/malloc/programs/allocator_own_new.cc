// Replaces two forms of new and their deletes, and prints how often they were called.
#include <cstdio>
#include <cstdlib>
#include <new>

static struct Calls {
    long count;
    ~Calls()
    {
        fprintf(stderr, "own new: %ld\n", count);
    }
} calls;

void *operator new(size_t size)
{
    calls.count += size == 256;
    return malloc(size);
}

void *operator new[](size_t size, std::align_val_t alignment)
{
    calls.count += size == 256;
    return aligned_alloc(size_t(alignment), size);
}

void operator delete(void *block) noexcept
{
    free(block);
}

void operator delete[](void *block, std::align_val_t) noexcept
{
    free(block);
}

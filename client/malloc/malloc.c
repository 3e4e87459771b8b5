// The malloc family. The C library's other allocating functions, and the C++ runtime's new and
// delete, call these, so they need no definition here. Other allocators' do not: see allocator.h.
#include <malloc.h>
#include <stdlib.h>

#include "client/malloc/shim.h"

static __attribute__((noinline)) void *malloc_slowly(size_t size, void *caller)
{
    struct shim_call call = {size, shim_judge(size)};

    this_thread.forwarding++;
    void *block = next.malloc(size);
    this_thread.forwarding--;
    if (call.verdict.is_sampled && block && !shim_ignores(caller))
        recorder_allocate(HEAP_MALLOC, (uintptr_t)block, size, call.verdict, ORIGIN(caller), NULL);
    return block;
}

// Unsampled, it adds 8 instructions. free() is in free.c.
EXPORTED void *malloc(size_t size)
{
    if (shim_passes(size))
        return next.malloc(size);
    return malloc_slowly(size, CALLER);
}

EXPORTED void *calloc(size_t count, size_t size)
{
    // If this overflows, the call fails and nothing is recorded.
    struct shim_call call;

    shim_enter(&call, count * size);
    return shim_leave(&call, next.calloc(count, size), CALLER);
}

// `passes` is what shim_passes() said. It cannot be asked twice: a no leaves the countdown spent.
static __attribute__((noinline)) void *realloc_slowly(void *block, size_t size, bool passes,
                                                      void *caller)
{
    struct shim_call call = {size};

    if (!passes)
        call.verdict = shim_judge(size);
    struct detached old = shim_detach(block);

    this_thread.forwarding++;
    void *moved = next.realloc(block, size);
    shim_settle(old, moved || size == 0);
    return shim_leave(&call, moved, caller);
}

EXPORTED void *realloc(void *block, size_t size)
{
    if (!shim_passes(size))
        return realloc_slowly(block, size, false, CALLER);
    if (shim_may_hold(block))
        return realloc_slowly(block, size, true, CALLER);

    this_thread.forwarding++;
    void *moved = next.realloc(block, size);
    this_thread.forwarding--;
    return moved;
}

EXPORTED void *memalign(size_t alignment, size_t size)
{
    struct shim_call call;

    shim_enter(&call, size);
    return shim_leave(&call, next.memalign(alignment, size), CALLER);
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    struct shim_call call;

    shim_enter(&call, size);
    return shim_leave(&call, next.aligned_alloc(alignment, size), CALLER);
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size)
{
    struct shim_call call;

    shim_enter(&call, size);
    int result = next.posix_memalign(block, alignment, size);

    shim_leave(&call, result == 0 ? *block : NULL, CALLER);
    return result;
}

EXPORTED void *valloc(size_t size)
{
    struct shim_call call;

    shim_enter(&call, size);
    return shim_leave(&call, next.valloc(size), CALLER);
}

EXPORTED void *pvalloc(size_t size)
{
    struct shim_call call;

    shim_enter(&call, size);
    return shim_leave(&call, next.pvalloc(size), CALLER);
}

// The malloc family. The C library's other allocating functions, and the C++ runtime's new and
// delete, call these, so they need no definition here. Other allocators' do not: see allocator.h.
//
// A shim that stands aside passes each call on by a jump. A sanitizer then finds the same stack and
// the same caller as it would without us.
#include <malloc.h>
#include <stdlib.h>

#include "client/malloc/shim.h"

static __attribute__((noinline)) void *malloc_slowly(size_t size, void *caller)
{
    if (shim_stands_aside())
        return next.malloc(size);

    struct verdict verdict = shim_enter(size, false);
    void *block = next.malloc(size);

    this_thread.forwarding -= next.may_nest;
    if (verdict.is_sampled && block && !shim_ignores(caller))
        recorder_allocate_malloc(block, size, verdict, ORIGIN(caller));
    return block;
}

// Unsampled, it adds 7 instructions. free() is in free.c.
EXPORTED void *malloc(size_t size)
{
    if (shim_passes(size))
        return next.malloc(size);
    return malloc_slowly(size, CALLER);
}

// Whether a call needs nothing more of us. `passes` is what shim_passes() said, which cannot be
// asked twice: a no leaves the countdown spent.
static inline bool can_jump(bool passes)
{
    return likely(passes) ? !next.may_nest : shim_stands_aside();
}

// The body of a function that returns a new block of `size` bytes.
#define ALLOCATE(size, call)                           \
    bool passes = shim_passes(size);                   \
    if (can_jump(passes))                              \
        return call;                                   \
    struct verdict verdict = shim_enter(size, passes); \
    return shim_leave(verdict, call, size, CALLER)

EXPORTED void *calloc(size_t count, size_t size)
{
    // If this overflows, the call fails and nothing is recorded.
    ALLOCATE(count * size, next.calloc(count, size));
}

static __attribute__((noinline)) void *realloc_slowly(void *block, size_t size, bool passes,
                                                      void *caller)
{
    if (shim_stands_aside())
        return next.realloc(block, size);

    struct verdict verdict = shim_enter(size, passes);
    struct detached old = shim_detach(block);
    void *moved = next.realloc(block, size);

    shim_settle(old, moved || size == 0);
    return shim_leave(verdict, moved, size, caller);
}

EXPORTED void *realloc(void *block, size_t size)
{
    if (!shim_passes(size))
        return realloc_slowly(block, size, false, CALLER);
    if (shim_may_hold(block))
        return realloc_slowly(block, size, true, CALLER);
    if (!next.may_nest)
        return next.realloc(block, size);

    this_thread.forwarding++;
    void *moved = next.realloc(block, size);
    this_thread.forwarding--;
    return moved;
}

EXPORTED void *memalign(size_t alignment, size_t size)
{
    ALLOCATE(size, next.memalign(alignment, size));
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    ALLOCATE(size, next.aligned_alloc(alignment, size));
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size)
{
    bool passes = shim_passes(size);

    if (can_jump(passes))
        return next.posix_memalign(block, alignment, size);

    struct verdict verdict = shim_enter(size, passes);
    int result = next.posix_memalign(block, alignment, size);
    shim_leave(verdict, result == 0 ? *block : NULL, size, CALLER);
    return result;
}

EXPORTED void *valloc(size_t size)
{
    ALLOCATE(size, next.valloc(size));
}

EXPORTED void *pvalloc(size_t size)
{
    ALLOCATE(size, next.pvalloc(size));
}

__asm__(".globl shim_own_malloc\n.hidden shim_own_malloc\n.set shim_own_malloc, malloc");

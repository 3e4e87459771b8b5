// Each shape below is the body of a wrapper; common/entry_points.h says which function has which
// shape. A block is judged after the call, since some sizes are known only then.
#include "client/malloc/wrappers.h"

#include <string.h>

#include "client/malloc/shim.h"

// CALLER must be evaluated in the wrapper's own frame, so it is passed down.
#define STEP static inline __attribute__((always_inline)) uintptr_t

struct call {
    wrapped_function *original;
    uintptr_t a, b, c, d, e;
    void *caller;
};

static inline uintptr_t argument(struct call call, int number)
{
    return (uintptr_t[]){0, call.a, call.b, call.c}[number];
}

static inline size_t size_of(struct call call, int size, int count)
{
    size_t bytes = argument(call, size);
    return count && __builtin_mul_overflow(bytes, argument(call, count), &bytes) ? SIZE_MAX : bytes;
}

STEP count(struct call call, uintptr_t block, size_t size)
{
    return !block || shim_passes(size) ? block : shim_count_slowly(block, size, call.caller);
}

STEP forward(struct call call)
{
    return call.original(call.a, call.b, call.c, call.d, call.e);
}

STEP forward_guarded(struct call call)
{
    this_thread.forwarding++;
    uintptr_t result = forward(call);
    this_thread.forwarding--;
    return result;
}

STEP shape_ALLOCATE(struct call call, size_t size)
{
    return count(call, forward_guarded(call), size);
}

// It may run the program's new_handler, whose blocks count, and an exception may pass through it.
// So it sets no flag; allocator.c keeps the allocator's inner calls from counting.
STEP shape_NEW(struct call call, size_t size)
{
    return count(call, forward(call), size);
}

STEP shape_STORE(struct call call, size_t size)
{
    uintptr_t error = forward_guarded(call);

    if ((int)error == 0)
        count(call, *(uintptr_t *)call.a, size);
    return error;
}

STEP shape_STRING(struct call call, uintptr_t buffer)
{
    uintptr_t text = forward_guarded(call);
    return text && !buffer ? count(call, text, strlen((char *)text) + 1) : text;
}

// If the allocator passes the block on to another wrapper, that finds it gone from the live set.
STEP shape_FREE(struct call call, __attribute__((unused)) size_t size)
{
    if (call.a)
        shim_free((void *)call.a);
    return forward(call);
}

STEP shape_REALLOCATE(struct call call, size_t size)
{
    struct detached old = shim_detach((void *)call.a);
    uintptr_t moved = forward_guarded(call);

    shim_settle(old, moved || size == 0);
    return count(call, moved, size);
}

STEP shape_REPLACE(struct call call, size_t size)
{
    shim_settle(shim_detach((void *)call.a), true);
    return shape_ALLOCATE(call, size);
}

// It may add up to `c` bytes more.
STEP shape_RESIZE(struct call call, size_t size)
{
    struct detached old = shim_detach((void *)call.a);
    size_t usable = forward_guarded(call);

    shim_settle(old, usable >= size);
    if (usable >= size)
        count(call, call.a, usable - size < call.c ? usable : size + call.c);
    return usable;
}

#define WRAPPER(name, body)                                                                       \
    static wrapped_function *original_##name;                                                     \
    static uintptr_t wrap_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e) \
    {                                                                                             \
        struct call call = {original_##name, a, b, c, d, e, CALLER};                              \
        return body;                                                                              \
    }

#define ENTRY(shape, name, size, count) \
    WRAPPER(name, shape_##shape(call, size_of(call, size, count)))
#include "common/entry_points.h"
#undef ENTRY

const struct wrapper WRAPPERS[] = {
#define ENTRY(shape, name, size, count) {wrap_##name, &original_##name},
#include "common/entry_points.h" // NOLINT(readability-duplicate-include)
#undef ENTRY
};

// The call goes where it would have gone, which may be through another preload to the shim.
WRAPPER(inner_malloc, forward_guarded(call))
WRAPPER(inner_aligned_alloc, forward_guarded(call))
WRAPPER(inner_memalign, forward_guarded(call))
WRAPPER(inner_posix_memalign, forward_guarded(call))

const struct inner_wrapper INNER_WRAPPERS[] = {
    {"malloc", {wrap_inner_malloc, &original_inner_malloc}},
    {"aligned_alloc", {wrap_inner_aligned_alloc, &original_inner_aligned_alloc}},
    {"memalign", {wrap_inner_memalign, &original_inner_memalign}},
    {"posix_memalign", {wrap_inner_posix_memalign, &original_inner_posix_memalign}},
    {0},
};

static void *(*unguarded_malloc)(size_t size);

static void *guarded_malloc(size_t size)
{
    this_thread.forwarding++;
    void *block = unguarded_malloc(size);
    this_thread.forwarding--;
    return block;
}

void wrappers_guard_next_malloc(void)
{
    unguarded_malloc = next.malloc;
    next.malloc = guarded_malloc;
}

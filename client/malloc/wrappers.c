// Each shape below is the body of a wrapper; entry_points.h says which function has which shape.
// A block is judged after the call, since some sizes are known only then.
#include "client/malloc/wrappers.h"

#include <string.h>

#include "client/malloc/shim.h"

// CALLER must be evaluated in the wrapper's own frame, so it is passed down.
#define STEP static inline __attribute__((always_inline)) uintptr_t

struct call {
    entry_point *original;
    uintptr_t a, b, c, d, e;
    void *caller;
};

static inline size_t product(size_t count, size_t size)
{
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

static __attribute__((noinline)) uintptr_t count_slowly(uintptr_t block, size_t size, void *caller)
{
    struct verdict verdict = recorder_judge_malloc(size);

    if (verdict.is_sampled)
        shim_record(verdict, (void *)block, size, caller);
    return block;
}

STEP count(struct call call, uintptr_t block, size_t size)
{
    return !block || shim_passes(size) ? block : count_slowly(block, size, call.caller);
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

// As posix_memalign(): it stores the block at `a` and returns an int that is 0 on success.
STEP shape_STORE(struct call call, size_t size)
{
    uintptr_t error = forward_guarded(call);

    if ((int)error == 0)
        count(call, *(uintptr_t *)call.a, size);
    return error;
}

// It returns a string, which is a new block if the detail is true.
STEP shape_STRING(struct call call, bool is_new)
{
    uintptr_t text = forward_guarded(call);
    return text && is_new ? count(call, text, strlen((char *)text) + 1) : text;
}

// If the allocator passes the block on to another wrapper, that finds it gone from the live set.
STEP shape_FREE(struct call call, __attribute__((unused)) int detail)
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

// As reallocf(): the old block is freed even if the call fails.
STEP shape_REPLACE(struct call call, size_t size)
{
    shim_settle(shim_detach((void *)call.a), true);
    return shape_ALLOCATE(call, size);
}

// As xallocx(): it resizes in place, by up to `c` bytes more, and returns the usable size.
STEP shape_RESIZE(struct call call, size_t size)
{
    struct detached old = shim_detach((void *)call.a);
    size_t usable = forward_guarded(call);

    shim_settle(old, usable >= size);
    if (usable >= size)
        count(call, call.a, usable - size < call.c ? usable : size + call.c);
    return usable;
}

// The call goes where it would have gone, which may be through another preload to the shim.
STEP shape_INNER(struct call call, __attribute__((unused)) int detail)
{
    return forward_guarded(call);
}

#define ENTRY(shape, name, detail)                                                                \
    static entry_point *original_##name;                                                          \
    static uintptr_t wrap_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e) \
    {                                                                                             \
        return shape_##shape((struct call){original_##name, a, b, c, d, e, CALLER}, detail);      \
    }
#include "client/malloc/entry_points.h"
#undef ENTRY

#define ROLE_OF_ALLOCATE ROLE_ALLOCATES
#define ROLE_OF_NEW ROLE_ALLOCATES
#define ROLE_OF_STORE ROLE_ALLOCATES
#define ROLE_OF_STRING ROLE_ALLOCATES
#define ROLE_OF_FREE ROLE_RELEASES
#define ROLE_OF_REALLOCATE ROLE_RELEASES
#define ROLE_OF_REPLACE ROLE_RELEASES
#define ROLE_OF_RESIZE ROLE_RELEASES
#define ROLE_OF_INNER ROLE_INNER

const struct wrapper WRAPPERS[] = {
#define ENTRY(shape, name, detail) {#name, ROLE_OF_##shape, wrap_##name, &original_##name},
#include "client/malloc/entry_points.h" // NOLINT(readability-duplicate-include)
#undef ENTRY
};
const size_t WRAPPER_COUNT = sizeof WRAPPERS / sizeof *WRAPPERS;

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

// A hook keeps the context of the allocator that it wraps. So an unsampled call is a subtraction,
// three tests and a jump, and a thread that runs while the hooks go in gets a pair that matches.
#include "client/python/traces.h"

#include "client/python/allocators.h"
#include "client/python/provider.h"

#define CALLER __builtin_return_address(0)
#define INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline))

typedef PyMemAllocatorDomain family;

enum { FAMILIES = 3 };

static PyMemAllocatorEx next[FAMILIES];
static bool is_hooked[FAMILIES];
static uint32_t python_heap;
static const uint64_t *session_epoch;

static THREAD_LOCAL struct {
    struct heaptap_countdown countdown;
    uint64_t epoch; // in which the countdown was started
} sampler;

// The first block after a session starts goes to the core, whatever was left of the countdown.
INLINE bool ends_countdown(size_t size)
{
    uint64_t epoch = __atomic_load_n(session_epoch, __ATOMIC_RELAXED);

    if (likely(epoch == sampler.epoch))
        return heaptap_countdown_ends(&sampler.countdown, size);
    sampler.epoch = epoch;
    sampler.countdown = (struct heaptap_countdown){.left = -1};
    return true;
}

// Whether a new block needs more than the next allocator.
INLINE bool is_of_note(family kind, size_t size)
{
    return (kind != PYMEM_DOMAIN_RAW && ends_countdown(size)) || unlikely(traces_are_on());
}

// pymalloc passes large blocks to the raw allocator, where they must not be traced again.
INLINE void enter(void)
{
    traces_pauses++;
}

// Takes what the next allocator returned, and returns it.
INLINE void *leave(family kind, void *block, size_t size, const void *caller)
{
    traces_pauses--;
    if (kind != PYMEM_DOMAIN_RAW && sampler.countdown.left < 0) {
        provider_hold_gil(true);
        if (block)
            heaptap_countdown_report(&sampler.countdown, python_heap, (uintptr_t)block, size,
                                     &(struct heaptap_details){.caller = caller});
        else
            sampler.countdown = (struct heaptap_countdown){.left = -1};
        provider_hold_gil(false);
    }
    if (block && traces_are_on())
        traces_add(OWN_DOMAIN, (uintptr_t)block, size, kind != PYMEM_DOMAIN_RAW);
    return block;
}

OUT_OF_LINE void *malloc_slowly(void *context, size_t size, family kind, const void *caller)
{
    enter();
    return leave(kind, next[kind].malloc(context, size), size, caller);
}

OUT_OF_LINE void *calloc_slowly(void *context, size_t count, size_t size, family kind,
                                const void *caller)
{
    enter();
    return leave(kind, next[kind].calloc(context, count, size), count * size, caller);
}

OUT_OF_LINE void *reallocate(void *context, void *old, size_t size, family kind, const void *caller)
{
    // Without the GIL, another thread may get the old address before realloc returns.
    struct heaptap_block trace;
    bool was_traced = old && traces_are_on() && traces_remove((uintptr_t)old, &trace);

    enter();
    void *block = next[kind].realloc(context, old, size);
    if (!block && was_traced)
        traces_put_back(&trace);
    if (kind != PYMEM_DOMAIN_RAW) {
        if (block && old)
            AHeapProfile_reportFree(python_heap, (uintptr_t)old);
        ends_countdown(size);
    }
    return leave(kind, block, size, caller);
}

INLINE void release(void *context, void *block, family kind)
{
    if (kind != PYMEM_DOMAIN_RAW)
        AHeapProfile_reportFree(python_heap, (uintptr_t)block);
    if (unlikely(traces_are_on()) && block)
        traces_remove((uintptr_t)block, NULL);
    next[kind].free(context, block);
}

// Python has checked that count * size does not overflow.
#define DEFINE_HOOKS(name, kind)                                                   \
    static void *name##_malloc(void *context, size_t size)                         \
    {                                                                              \
        return is_of_note(kind, size) ? malloc_slowly(context, size, kind, CALLER) \
                                      : next[kind].malloc(context, size);          \
    }                                                                              \
    static void *name##_calloc(void *context, size_t count, size_t size)           \
    {                                                                              \
        return is_of_note(kind, (count) * (size))                                  \
                   ? calloc_slowly(context, count, size, kind, CALLER)             \
                   : next[kind].calloc(context, count, size);                      \
    }                                                                              \
    static void *name##_realloc(void *context, void *old, size_t size)             \
    {                                                                              \
        return reallocate(context, old, size, kind, CALLER);                       \
    }                                                                              \
    static void name##_free(void *context, void *block)                            \
    {                                                                              \
        release(context, block, kind);                                             \
    }

DEFINE_HOOKS(raw, PYMEM_DOMAIN_RAW)
DEFINE_HOOKS(buffer, PYMEM_DOMAIN_MEM)
DEFINE_HOOKS(object, PYMEM_DOMAIN_OBJ)

static const PyMemAllocatorEx HOOKS[FAMILIES] = {
    [PYMEM_DOMAIN_RAW] = {NULL, raw_malloc, raw_calloc, raw_realloc, raw_free},
    [PYMEM_DOMAIN_MEM] = {NULL, buffer_malloc, buffer_calloc, buffer_realloc, buffer_free},
    [PYMEM_DOMAIN_OBJ] = {NULL, object_malloc, object_calloc, object_realloc, object_free},
};

// The contexts of tracemalloc's hooks are the allocators that it saved, which lie side by side.
static bool are_tracemallocs(const PyMemAllocatorEx top[FAMILIES])
{
    uintptr_t middle = (uintptr_t)top[PYMEM_DOMAIN_RAW].ctx;

    return (uintptr_t)top[PYMEM_DOMAIN_MEM].ctx == middle - sizeof *top &&
           (uintptr_t)top[PYMEM_DOMAIN_OBJ].ctx == middle + sizeof *top;
}

void allocators_hook(uint32_t heap, bool is_tracemalloc_running)
{
    PyMemAllocatorEx top[FAMILIES];

    python_heap = heap;
    session_epoch = heaptap_session_epoch();
    for (family kind = 0; kind < (family)FAMILIES; kind++)
        PyMem_GetAllocator(kind, &top[kind]);

    // When tracemalloc stops it puts back what it saved, which would drop hooks above its own.
    bool goes_below = is_tracemalloc_running && are_tracemallocs(top);
    for (family kind = 0; kind < (family)FAMILIES; kind++) {
        if (is_hooked[kind])
            continue;
        is_hooked[kind] = true;

        PyMemAllocatorEx *wrapped = goes_below ? top[kind].ctx : &top[kind];
        PyMemAllocatorEx hook = HOOKS[kind];
        hook.ctx = wrapped->ctx;
        next[kind] = *wrapped;
        atomic_thread_fence(memory_order_release); // for threads in the raw allocator
        if (goes_below)
            *wrapped = hook;
        else
            PyMem_SetAllocator(kind, &hook);
    }
}

void allocators_unhook(void)
{
    for (family kind = 0; kind < (family)FAMILIES; kind++) {
        PyMemAllocatorEx top;
        PyMem_GetAllocator(kind, &top);
        if (top.malloc == HOOKS[kind].malloc) {
            PyMem_SetAllocator(kind, &next[kind]);
            is_hooked[kind] = false;
        }
    }
}

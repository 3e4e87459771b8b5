// A hook keeps the context of the allocator that it wraps. So an unsampled call is a few tests and
// a jump, and a thread that runs while the hooks go in gets a pair that matches.
//
// While the process is idle, frees are not hooked at all, and the other calls only test one word.
// The first that finds it changed puts the full hooks back.
#include "client/python/traces.h"

#include "client/loader/library.h"
#include "client/loader/module.h"
#include "client/python/allocators.h"
#include "client/python/provider.h"
#include "common/record.h"

#define CALLER __builtin_return_address(0)
#define INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline))

typedef PyMemAllocatorDomain family;

enum { FAMILIES = 3 };

static PyMemAllocatorEx next[FAMILIES];
static bool is_hooked[FAMILIES];

// Another tool may wrap the resting hooks, and they are then buried: the full ones must go on top
// of that tool's, and the resting ones only pass calls on.
static PyMemAllocatorEx below_rest[FAMILIES];
static enum { AWAKE, RESTING, BURIED } states[FAMILIES];

static uint32_t python_heap;
static const uint64_t *session_epoch;
static const uint32_t *awake_word;
static const uint64_t *const *sample_filter;
static __typeof__(AHeapProfile_reportFree) *report_free;
static void (*after_countdown)(void);

static THREAD_LOCAL struct {
    struct heaptap_countdown countdown;
    uint64_t epoch; // in which the countdown was started
} sampler;

static void rest_if_idle(void);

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

// As in <heaptap/heap_profile.h>, but with the primary core's filter.
INLINE bool may_be_sample(const void *block)
{
    return heaptap_inline_admits(sample_filter, (uintptr_t)block);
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
        if (provider_is_replaced())
            sampler.countdown = (struct heaptap_countdown){.left = HEAPTAP_COUNTDOWN_MOST};
        else if (block)
            heaptap_countdown_report(&sampler.countdown, python_heap, (uintptr_t)block, size,
                                     &(struct heaptap_details){.caller = caller});
        else
            sampler.countdown = (struct heaptap_countdown){.left = -1};
        provider_hold_gil(false);
        (after_countdown ? after_countdown : rest_if_idle)();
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
        if (block && old && may_be_sample(old))
            report_free(python_heap, (uintptr_t)old);
        ends_countdown(size);
    }
    return leave(kind, block, size, caller);
}

INLINE void release(void *context, void *block, family kind)
{
    if (kind != PYMEM_DOMAIN_RAW && may_be_sample(block))
        report_free(python_heap, (uintptr_t)block);
    if (kind == PYMEM_DOMAIN_RAW && unlikely(Py_IsFinalizing()))
        provider_close(); // other threads' states are the first of what it reads to be freed
    if (unlikely(traces_are_on()) && block)
        traces_remove((uintptr_t)block, NULL);
    next[kind].free(context, block);
}

OUT_OF_LINE void release_slowly(void *context, void *block, family kind)
{
    release(context, block, kind);
}

// Python has checked that count * size does not overflow.
#define DEFINE_HOOKS(name, kind)                                                           \
    static void *name##_malloc(void *context, size_t size)                                 \
    {                                                                                      \
        return is_of_note(kind, size) ? malloc_slowly(context, size, kind, CALLER)         \
                                      : next[kind].malloc(context, size);                  \
    }                                                                                      \
    static void *name##_calloc(void *context, size_t count, size_t size)                   \
    {                                                                                      \
        return is_of_note(kind, (count) * (size))                                          \
                   ? calloc_slowly(context, count, size, kind, CALLER)                     \
                   : next[kind].calloc(context, count, size);                              \
    }                                                                                      \
    static void *name##_realloc(void *context, void *old, size_t size)                     \
    {                                                                                      \
        return reallocate(context, old, size, kind, CALLER);                               \
    }                                                                                      \
    static void name##_free(void *context, void *block)                                    \
    {                                                                                      \
        if (kind == PYMEM_DOMAIN_RAW || unlikely(may_be_sample(block) || traces_are_on())) \
            release_slowly(context, block, kind);                                          \
        else                                                                               \
            next[kind].free(context, block);                                               \
    }

DEFINE_HOOKS(raw, PYMEM_DOMAIN_RAW)
DEFINE_HOOKS(buffer, PYMEM_DOMAIN_MEM)
DEFINE_HOOKS(object, PYMEM_DOMAIN_OBJ)

static const PyMemAllocatorEx HOOKS[FAMILIES] = {
    [PYMEM_DOMAIN_RAW] = {NULL, raw_malloc, raw_calloc, raw_realloc, raw_free},
    [PYMEM_DOMAIN_MEM] = {NULL, buffer_malloc, buffer_calloc, buffer_realloc, buffer_free},
    [PYMEM_DOMAIN_OBJ] = {NULL, object_malloc, object_calloc, object_realloc, object_free},
};

static const PyMemAllocatorEx *wake(family kind);

// Where the call goes on.
INLINE const PyMemAllocatorEx *after_rest(family kind)
{
    return unlikely(heaptap_inline_is_awake(awake_word)) ? wake(kind) : &below_rest[kind];
}

#define DEFINE_RESTING_HOOKS(name, kind)                                         \
    static void *name##_resting_malloc(void *context, size_t size)               \
    {                                                                            \
        return unlikely(heaptap_inline_is_awake(awake_word))                     \
                   ? wake_malloc(context, size, kind)                            \
                   : below_rest[kind].malloc(context, size);                     \
    }                                                                            \
    static void *name##_resting_calloc(void *context, size_t count, size_t size) \
    {                                                                            \
        return after_rest(kind)->calloc(context, count, size);                   \
    }                                                                            \
    static void *name##_resting_realloc(void *context, void *old, size_t size)   \
    {                                                                            \
        return after_rest(kind)->realloc(context, old, size);                    \
    }

OUT_OF_LINE void *wake_malloc(void *context, size_t size, family kind)
{
    return wake(kind)->malloc(context, size);
}

DEFINE_RESTING_HOOKS(buffer, PYMEM_DOMAIN_MEM)
DEFINE_RESTING_HOOKS(object, PYMEM_DOMAIN_OBJ)

static const PyMemAllocatorEx RESTING_HOOKS[FAMILIES] = {
    [PYMEM_DOMAIN_MEM] = {NULL, buffer_resting_malloc, buffer_resting_calloc,
                          buffer_resting_realloc},
    [PYMEM_DOMAIN_OBJ] = {NULL, object_resting_malloc, object_resting_calloc,
                          object_resting_realloc},
};

static const struct link_map *module_of(const void *address)
{
    struct loaded_module module;

    return module_find(address, &module) ? module.map : NULL;
}

static bool is_pythons_own(const PyMemAllocatorEx *allocator)
{
    return module_of(allocator->malloc) == module_of(PyMem_SetAllocator);
}

// The contexts of tracemalloc's hooks are the allocators that it saved, which lie side by side.
// Asking it would take its lock, under which it calls malloc.
static bool are_tracemallocs(const PyMemAllocatorEx top[FAMILIES])
{
    uintptr_t middle = (uintptr_t)top[PYMEM_DOMAIN_RAW].ctx;

    return (uintptr_t)top[PYMEM_DOMAIN_MEM].ctx == middle - sizeof *top &&
           (uintptr_t)top[PYMEM_DOMAIN_OBJ].ctx == middle + sizeof *top &&
           is_pythons_own(&top[PYMEM_DOMAIN_RAW]);
}

// Where our hooks belong. When tracemalloc stops it puts back what it saved, which would drop hooks
// above its own.
struct places {
    PyMemAllocatorEx top[FAMILIES];
    bool are_below;
};

static struct places find_places(void)
{
    struct places places;

    for (family kind = 0; kind < (family)FAMILIES; kind++)
        PyMem_GetAllocator(kind, &places.top[kind]);
    places.are_below = are_tracemallocs(places.top);
    return places;
}

static PyMemAllocatorEx get_allocator(const struct places *places, family kind)
{
    return places->are_below ? *(PyMemAllocatorEx *)places->top[kind].ctx : places->top[kind];
}

static void set_allocator(const struct places *places, family kind, PyMemAllocatorEx allocator)
{
    if (places->are_below)
        *(PyMemAllocatorEx *)places->top[kind].ctx = allocator;
    else
        PyMem_SetAllocator(kind, &allocator);
}

// If the primary core is not in the global scope, our own copy would forward every free to it.
static void bind_to_core(void)
{
    session_epoch = heaptap_session_epoch();

    const struct link_map *map = module_of(session_epoch);
    struct library core = map ? library_of(map) : (struct library){0};
    __typeof__(report_free) direct = library_function(&core, "AHeapProfile_reportFree");
    report_free = direct ? direct : AHeapProfile_reportFree;

    // A core that is older, or linked statically, has no such names. Then nothing passes.
    static const uint32_t awake = 1;
    static const uint64_t empty[HEAPTAP_FILTER_CELLS / sizeof(uint64_t) + 1], *const admitting =
                                                                                  empty;
    const ElfW(Sym) *word = library_find(&core, "heaptap_inline_word");
    const ElfW(Sym) *filter = library_find(&core, "heaptap_inline_filter");
    awake_word = word ? *(const uint32_t *const *)(core.base + word->st_value) : &awake;
    sample_filter =
        filter ? *(const uint64_t *const *const *)(core.base + filter->st_value) : &admitting;
}

uint32_t allocators_register_heap(void)
{
    struct places places = find_places();
    bool has_pools = get_allocator(&places, PYMEM_DOMAIN_OBJ).malloc !=
                     get_allocator(&places, PYMEM_DOMAIN_RAW).malloc;
    uint32_t heap = AHeapProfile_registerHeap(AHeapInfo_create("python"));

    AHeapProfile_registerHeap(
        AHeapInfo_create(has_pools ? PYTHON_TOTAL : PYTHON_TOTAL_WITHOUT_POOLS));
    return heap;
}

static void put_hooks(const struct places *places, family kind, PyMemAllocatorEx wrapped)
{
    PyMemAllocatorEx hook = HOOKS[kind];

    hook.ctx = wrapped.ctx;
    next[kind] = wrapped;
    atomic_thread_fence(memory_order_release); // for threads that are allocating
    set_allocator(places, kind, hook);
}

// The tool that buried the resting hooks may have ended, and put them back on top.
static void wake_all(void)
{
    struct places places = find_places();

    for (family kind = PYMEM_DOMAIN_MEM; kind <= PYMEM_DOMAIN_OBJ; kind++) {
        PyMemAllocatorEx top = get_allocator(&places, kind);
        if (top.malloc == RESTING_HOOKS[kind].malloc) {
            put_hooks(&places, kind, below_rest[kind]);
            states[kind] = AWAKE;
        } else if (states[kind] == RESTING && top.malloc != HOOKS[kind].malloc) {
            states[kind] = BURIED;
            put_hooks(&places, kind, top);
        }
    }
}

static const PyMemAllocatorEx *wake(family kind)
{
    enum { CALLS_PER_LOOK = 64 };
    static THREAD_LOCAL unsigned calls;

    if (states[kind] != BURIED || calls++ % CALLS_PER_LOOK == 0)
        wake_all();
    return states[kind] == AWAKE ? &HOOKS[kind] : &below_rest[kind];
}

// Another interpreter's thread may see a session begin meanwhile.
static void rest_if_idle(void)
{
    if (heaptap_inline_is_awake(awake_word) || traces_are_on())
        return;

    struct places places = find_places();
    for (family kind = PYMEM_DOMAIN_MEM; kind <= PYMEM_DOMAIN_OBJ; kind++) {
        PyMemAllocatorEx hook = RESTING_HOOKS[kind];
        if (states[kind] != AWAKE || get_allocator(&places, kind).malloc != HOOKS[kind].malloc)
            continue;
        below_rest[kind] = next[kind];
        hook.ctx = next[kind].ctx;
        hook.free = next[kind].free;
        states[kind] = RESTING;
        atomic_thread_fence(memory_order_release);
        set_allocator(&places, kind, hook);
    }
    atomic_thread_fence(memory_order_seq_cst);
    if (heaptap_inline_is_awake(awake_word))
        wake_all();
}

void allocators_follow_traces(void)
{
    if (traces_are_on())
        wake_all();
    else
        rest_if_idle();
}

void allocators_hook(uint32_t heap, void (*on_countdown)(void))
{
    python_heap = heap;
    after_countdown = on_countdown;
    bind_to_core();

    struct places places = find_places();
    for (family kind = 0; kind < (family)FAMILIES; kind++) {
        PyMemAllocatorEx wrapped = get_allocator(&places, kind);

        // Python's own hooks have a context. One of its allocators with none has dropped ours.
        if (is_hooked[kind] && (wrapped.ctx || !is_pythons_own(&wrapped)))
            continue;
        is_hooked[kind] = true;
        states[kind] = AWAKE;
        put_hooks(&places, kind, wrapped);
    }
}

void allocators_unhook(void)
{
    struct places places = find_places();

    for (family kind = 0; kind < (family)FAMILIES; kind++) {
        void *top = get_allocator(&places, kind).malloc;
        if (top == HOOKS[kind].malloc || top == RESTING_HOOKS[kind].malloc) {
            set_allocator(&places, kind, top == HOOKS[kind].malloc ? next[kind] : below_rest[kind]);
            is_hooked[kind] = false;
        }
    }
}

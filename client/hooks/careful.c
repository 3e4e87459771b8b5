// This file is compiled to use no vector register, and it calls out only through
// call_keeping_vectors().
//
// A call that another function of its heap has made does not count. `this_thread.hooked_call` has
// the address of the innermost hook's frame, above a bit for each heap that has a call under way.
// A longjmp() out of the function leaves it stale, so it is believed only while that frame is
// there, with both of its return addresses.
#include "client/hooks/careful.h"

#include <cpuid.h>
#include <string.h>
#include <unwind.h>

#include "client/hooks/frame.h"
#include "client/malloc/shim.h"
#include "client/session/fast_path.h"
#include "client/unwind/readable.h"

#define INLINE static inline __attribute__((always_inline))

enum { REGISTER_ARGUMENTS = 6, RESULT = 6, HEAP_BITS = 16, DEEPEST_NESTING = 64 << 10 };

// From a hook's frame up to the return address, with what careful_enter pushes and aligns.
enum { LARGEST_FRAME = CALL_SIZE + 24 };

struct hooked_call {
    uint64_t stack_arguments[STACK_ARGUMENTS]; // where the function will look for them
    uint64_t registers[9];                     // the arguments, and then %rax
    const struct careful_hook *hook;
    const uint64_t *entry; // the stack pointer at the function's entry
    uint64_t caller;       // the return address that is there
    uint64_t outer;        // what `hooked_call` was
    uint64_t size, block;
    uint64_t detail; // where to find the new block, or by how much more it may grow
    struct detached old;
    bool is_malloc, is_nested;
};

static_assert(offsetof(struct hooked_call, registers) == CALL_REGISTERS &&
                  sizeof(struct hooked_call) <= CALL_SIZE &&
                  offsetof(struct thread, forwarding) == THREAD_FORWARDING &&
                  MOST_HOOK_ARGUMENTS == REGISTER_ARGUMENTS + STACK_ARGUMENTS &&
                  (int)MOST_HOOKED_HEAPS <= HEAP_BITS,
              "as frame.h has them");

// calls.S has the first two, and calls the rest.
HIDDEN void call_keeping_vectors(struct hooked_call *call, void (*step)(struct hooked_call *),
                                 bool has_xsave);
HIDDEN extern const char careful_return_address[];
bool careful_before(struct hooked_call *call, const struct careful_hook *hook,
                    const uint64_t *entry);
void careful_after(struct hooked_call *call);
_Unwind_Reason_Code careful_unwind(int version, _Unwind_Action actions);
_Unwind_Reason_Code forwarding_unwind(int version, _Unwind_Action actions);

static bool has_xsave;

void careful_start(void)
{
    unsigned unused, features = 0;

    __get_cpuid(1, &unused, &unused, &features, &unused);
    has_xsave = features & bit_OSXSAVE;
}

static void free_slowly(struct hooked_call *call)
{
    if (call->is_malloc)
        shim_free_slowly((void *)call->block);
    else
        core_primary()->free(call->hook->heap, call->block, NULL, NULL, NULL);
}

static void detach_slowly(struct hooked_call *call)
{
    call->old = call->is_malloc ? shim_detach_slowly((void *)call->block)
                                : core_primary()->detach(call->hook->heap, call->block);
}

static void settle_as_freed(struct hooked_call *call)
{
    core_primary()->settle(call->hook->heap, call->old, true);
}

static void settle_as_kept(struct hooked_call *call)
{
    core_primary()->settle(call->hook->heap, call->old, false);
}

static void measure_string(struct hooked_call *call)
{
    call->size = strlen((const char *)call->block) + 1;
}

static void count_slowly(struct hooked_call *call)
{
    const struct careful_hook *hook = call->hook;
    void *caller = (void *)call->caller;

    if (call->is_malloc)
        shim_count_slowly(call->block, call->size, caller);
    else if (core_primary()->report(hook->heap, call->block, call->size, NULL, caller) > 0 &&
             hook->is_never_freed)
        free_slowly(call);
}

INLINE void copy_words(struct hooked_call *call, size_t count)
{
    void *to = call->stack_arguments;
    const void *from = call->entry + 1;

    __asm__ volatile("rep movsq" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
}

// The stack may end with this page.
static void copy_arguments_slowly(struct hooked_call *call)
{
    size_t count = call->hook->signature.stack_words;
    struct readable range = readable_own_stack();

    if (!readable_cover(&range, (uintptr_t)&call->entry[count]))
        count = -(uintptr_t)&call->entry[1] % SMALLEST_PAGE / sizeof *call->entry;
    copy_words(call, count);
}

// Whether `high` can be read, given that `low` is on the stack.
INLINE bool is_on_same_stack(uintptr_t low, uintptr_t high)
{
    return (low ^ high) < SMALLEST_PAGE ||
           (low >= this_thread.stack_low && high < this_thread.stack_high);
}

INLINE void copy_arguments(struct hooked_call *call, size_t count)
{
    if (likely(is_on_same_stack((uintptr_t)call->entry, (uintptr_t)&call->entry[count])))
        copy_words(call, count);
    else
        call_keeping_vectors(call, copy_arguments_slowly, has_xsave);
}

INLINE uint64_t argument(const struct hooked_call *call, unsigned number, bool is_narrow)
{
    uint64_t value = number <= REGISTER_ARGUMENTS ? call->registers[number - 1]
                                                  : call->entry[number - REGISTER_ARGUMENTS];
    return is_narrow ? (uint32_t)value : value;
}

INLINE uint64_t size_of(const struct hooked_call *call, const struct hook_signature *signature)
{
    uint64_t size =
        signature->size ? argument(call, signature->size, signature->is_size_narrow) : 0;

    if (signature->count &&
        __builtin_mul_overflow(size, argument(call, signature->count, signature->is_count_narrow),
                               &size))
        return UINT64_MAX;
    return size;
}

INLINE const struct hooked_call *outer_call(void)
{
    return (const void *)(this_thread.hooked_call >> HEAP_BITS);
}

// After a longjmp(), later calls soon overwrite one of these.
INLINE bool is_intact(const struct hooked_call *outer)
{
    return ((const void *const *)outer)[-1] == careful_return_address &&
           (uintptr_t)outer->entry - (uintptr_t)outer <= LARGEST_FRAME &&
           outer->entry[0] == outer->caller;
}

static void check_outer_slowly(struct hooked_call *call)
{
    const struct hooked_call *outer = outer_call();
    struct readable range = {0};

    call->is_nested = readable_cover(&range, (uintptr_t)outer - sizeof(void *)) &&
                      readable_cover(&range, (uintptr_t)outer + LARGEST_FRAME) && is_intact(outer);
}

INLINE uint16_t heaps_under_way(struct hooked_call *call)
{
    uintptr_t outer = (uintptr_t)outer_call();
    uintptr_t own = (uintptr_t)call;

    if (likely(outer <= own) || outer - own > DEEPEST_NESTING)
        return 0;
    if (is_on_same_stack(own, outer + LARGEST_FRAME))
        call->is_nested = is_intact(outer_call());
    else
        call_keeping_vectors(call, check_outer_slowly, has_xsave);
    return call->is_nested ? (uint16_t)this_thread.hooked_call : 0;
}

INLINE bool may_be_sample(const struct hooked_call *call)
{
    return call->block && (call->is_malloc ? shim_may_hold((void *)call->block)
                                           : live_filter_may_hold(call->hook->heap, call->block));
}

// Returns whether careful_after() is to see the result.
bool careful_before(struct hooked_call *call, const struct careful_hook *hook,
                    const uint64_t *entry)
{
    const struct hook_signature *signature = &hook->signature;

    call->hook = hook;
    call->entry = entry;
    call->is_malloc = !hook->heap_bit;
    call->old = (struct detached){0};
    if (signature->block) {
        bool is_freed = signature->shape == SHAPE_FREE || signature->shape == SHAPE_REPLACE;
        call->block = argument(call, signature->block, false);
        if (unlikely(may_be_sample(call)))
            call_keeping_vectors(call, is_freed ? free_slowly : detach_slowly, has_xsave);
        if (signature->shape == SHAPE_FREE)
            return false;
    }

    uint16_t under_way = heaps_under_way(call);
    bool is_nested = call->is_malloc ? this_thread.forwarding : under_way & hook->heap_bit;
    if (is_nested && !call->old.session)
        return false;

    call->size = size_of(call, signature);
    call->detail = call->registers[signature->shape == SHAPE_RESIZE ? 2 : 0];
    if (signature->stack_words)
        copy_arguments(call, signature->stack_words);
    call->caller = entry[0];
    call->outer = this_thread.hooked_call;
    this_thread.hooked_call = (uintptr_t)call << HEAP_BITS | under_way | hook->heap_bit;
    this_thread.forwarding += call->is_malloc;
    call->is_nested = is_nested;
    return true;
}

INLINE void leave(const struct hooked_call *call)
{
    this_thread.hooked_call = call->outer;
    this_thread.forwarding -= call->is_malloc;
}

// Sets `block` to the new block or 0, and `size` to its size. Returns whether an old one is gone.
INLINE bool take_result(struct hooked_call *call)
{
    uint64_t result = call->registers[RESULT];
    uint8_t shape = call->hook->signature.shape;

    if (unlikely(shape == SHAPE_RESIZE)) {
        if (result < call->size)
            call->block = 0;
        else
            call->size = result - call->size < call->detail ? result : call->size + call->detail;
        return call->block;
    }

    call->block = result;
    if (unlikely(shape == SHAPE_STORE))
        call->block = (int)result == 0 ? *(const uint64_t *)call->detail : 0;
    else if (unlikely(shape == SHAPE_STRING) && call->size)
        call->block = 0;
    else if (unlikely(shape == SHAPE_STRING) && result)
        call_keeping_vectors(call, measure_string, has_xsave);
    return result || call->size == 0;
}

void careful_after(struct hooked_call *call)
{
    leave(call);

    bool is_freed = take_result(call);
    if (unlikely(call->old.session))
        call_keeping_vectors(call, is_freed ? settle_as_freed : settle_as_kept, has_xsave);
    if (call->block && !call->is_nested &&
        !(call->is_malloc ? shim_passes(call->size)
                          : fast_path_passes(call->hook->heap, call->size)))
        call_keeping_vectors(call, count_slowly, has_xsave);
}

// These two are personality routines, which the runtime calls as an exception passes their frames.
// They leave a cancellation alone, since that can begin at any instruction.
_Unwind_Reason_Code careful_unwind(int version, _Unwind_Action actions)
{
    struct hooked_call *call = (void *)(this_thread.hooked_call >> HEAP_BITS);

    (void)version;
    if (actions == _UA_CLEANUP_PHASE && (uintptr_t)call > (uintptr_t)&call &&
        ((const void **)call)[-1] == careful_return_address) {
        leave(call);
        if (call->old.session)
            settle_as_kept(call);
    }
    return _URC_CONTINUE_UNWIND;
}

_Unwind_Reason_Code forwarding_unwind(int version, _Unwind_Action actions)
{
    (void)version;
    if (actions == _UA_CLEANUP_PHASE)
        this_thread.forwarding--;
    return _URC_CONTINUE_UNWIND;
}

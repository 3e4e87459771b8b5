// What the shim's entry points share: the allocator that they forward to, and the steps that wrap
// a call to it.
#pragma once

#include <stddef.h>

#include "client/loader/module.h"
#include "client/session/blocks.h"
#include "client/session/live_set.h"
#include "client/session/presence.h"
#include "client/session/recorder.h"
#include "client/session/sampler.h"

#define EXPORTED __attribute__((visibility("default")))
#define CALLER __builtin_return_address(0)

// The definitions that the program would have used without us.
extern HIDDEN struct next_allocator {
    void *(*malloc)(size_t size);
    void (*free)(void *block);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *block, size_t size);
    void *(*memalign)(size_t alignment, size_t size);
    void *(*aligned_alloc)(size_t alignment, size_t size);
    int (*posix_memalign)(void **block, size_t alignment, size_t size);
    void *(*valloc)(size_t size);
    void *(*pvalloc)(size_t size);
} next;

// Fills in `next`, if that has not been done. The loader can allocate before any constructor runs.
void shim_find_allocator(void);
void shim_find_mapping_functions(void);

// Points free() at its version for a filter of this level.
void shim_follow_filter(uint32_t level);

// True if the block is not a sample. Otherwise the caller must ask shim_judge().
static inline bool shim_passes(size_t size)
{
    return likely(presence_is_unchanged()) &&
           likely(sampler_passes_bytes(&this_thread.malloc_countdown, size));
}

static inline struct verdict shim_judge(size_t size)
{
    if (unlikely(!next.malloc))
        shim_find_allocator();
    return recorder_judge_malloc(size);
}

// A module whose allocations are not counted, because its frees cannot be seen.
extern HIDDEN struct loaded_module ignored_module;

static inline bool shim_ignores(const void *caller)
{
    return unlikely(module_holds(&ignored_module, caller));
}

// One call of the real allocator. That may call its own entry points through ours, and those calls
// must not count again.
struct shim_call {
    size_t size;
    struct verdict verdict;
};

static inline void shim_enter(struct shim_call *call, size_t size)
{
    call->size = size;
    call->verdict.is_sampled = false;
    if (!shim_passes(size))
        call->verdict = shim_judge(size);
    this_thread.forwarding++;
}

void shim_record(const struct shim_call *call, void *block, void *caller);

// Takes what the allocator returned, which is NULL if it failed, and returns it.
static inline __attribute__((always_inline)) void *shim_leave(const struct shim_call *call,
                                                              void *block, void *caller)
{
    this_thread.forwarding--;
    if (unlikely(call->verdict.is_sampled))
        shim_record(call, block, caller);
    return block;
}

static inline bool shim_may_hold(const void *block)
{
    return unlikely(live_filter_may_hold(HEAP_MALLOC, (uintptr_t)block));
}

// Call it before the block is really freed.
static inline void shim_free(const void *block)
{
    if (shim_may_hold(block))
        blocks_free(HEAP_MALLOC, (uintptr_t)block);
}

// Call it before a reallocation, and shim_settle() after.
static inline struct detached shim_detach(const void *block)
{
    if (block && shim_may_hold(block))
        return blocks_detach(HEAP_MALLOC, (uintptr_t)block);
    return (struct detached){0};
}

static inline void shim_settle(struct detached old, bool is_freed)
{
    if (unlikely(old.session))
        blocks_settle(HEAP_MALLOC, old, is_freed);
}

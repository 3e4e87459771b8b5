// What the shim's entry points share: the allocator that they forward to, and the steps that wrap
// a call to it.
#pragma once

#include <stddef.h>

#include "client/api/core.h"
#include "client/loader/module.h"
#include "client/session/blocks.h"
#include "client/session/live_set.h"
#include "client/session/presence.h"
#include "client/session/recorder.h"
#include "client/session/sampler.h"

#define EXPORTED __attribute__((visibility("default")))
#define CALLER __builtin_return_address(0)

// The definitions that the program would have used without us.
extern HIDDEN struct next_functions {
    void *(*malloc)(size_t size);
    void (*free)(void *block);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *block, size_t size);
    void *(*memalign)(size_t alignment, size_t size);
    void *(*aligned_alloc)(size_t alignment, size_t size);
    int (*posix_memalign)(void **block, size_t alignment, size_t size);
    void *(*valloc)(size_t size);
    void *(*pvalloc)(size_t size);
    void *(*mmap)(void *address, size_t length, int protection, int flags, int fd, off_t offset);
    int (*munmap)(void *address, size_t length);
    void *(*mremap)(void *address, size_t old_length, size_t length, int flags, ...);
    pid_t (*fork)(void);

    uint32_t may_nest; // 1 if the allocator may call its own entry points through ours, as glibc's
                       // never does
    bool is_attached;  // no call reaches the shim's exports but through a hook
    bool is_known;
    bool is_usable; // it is known, and there is no obstacle
    enum obstacle obstacle;
} next;

void shim_prepare_slowly(void);

// Fills in `next`. The loader can allocate before any constructor runs. Each function that
// allocates comes here first, since a new thread's countdown is 0.
static inline void shim_prepare(void)
{
    if (unlikely(!next.is_known))
        shim_prepare_slowly();
}

// Whether the shim only passes calls on, as it does where it cannot work.
static inline bool shim_stands_aside(void)
{
    if (likely(next.is_usable))
        return false;
    shim_prepare();
    return !next.is_usable;
}

// Makes the shim the core of its process, with its heaps. The core has yet to be started.
void shim_become_core(void);

// Points free() at its version for a filter of this level.
void shim_follow_filter(uint32_t level);

// True if the block is not a sample. Otherwise the caller must ask recorder_judge_malloc().
static inline bool shim_passes(size_t size)
{
#ifdef __x86_64__
    // An epoch and its negation add up to 0 with a carry, which is the block's extra byte.
    __asm__ goto("mov %0, %%r11\n\tadd %1, %%r11\n\tjnz %l4\n\tsbb %3, %2\n\tjc %l4"
                 :
                 : "m"(*(const uint64_t *)&presence_page.shared.epoch),
                   "m"(this_thread.negated_epoch), "m"(this_thread.malloc_countdown.left), "r"(size)
                 : "r11", "cc", "memory"
                 : is_due);
    return true;
is_due:
    return false;
#else
    return likely(presence_is_unchanged()) &&
           likely(sampler_passes_bytes(&this_thread.malloc_countdown, size));
#endif
}

extern HIDDEN struct loaded_module allocator_module;

// A module whose allocations are not counted, because its frees cannot be seen.
extern HIDDEN struct loaded_module ignored_module;

static inline bool shim_ignores(const void *caller)
{
    return unlikely(module_holds(&ignored_module, caller));
}

// These two go around a call of the real allocator, whose calls to itself must not count again.
static inline struct verdict shim_enter(size_t size, bool passes)
{
    struct verdict verdict = passes ? (struct verdict){0} : recorder_judge_malloc(size);

    this_thread.forwarding += next.may_nest;
    return verdict;
}

void shim_record(struct verdict verdict, void *block, size_t size, void *caller);

// Takes what the allocator returned, which is NULL if it failed, and returns it.
static inline __attribute__((always_inline)) void *shim_leave(struct verdict verdict, void *block,
                                                              size_t size, void *caller)
{
    this_thread.forwarding -= next.may_nest;
    if (unlikely(verdict.is_sampled))
        shim_record(verdict, block, size, caller);
    return block;
}

static inline bool shim_may_hold(const void *block)
{
    return unlikely(live_filter_may_hold(HEAP_MALLOC, (uintptr_t)block));
}

// The id that malloc's heap has in the process's core. It is not HEAP_MALLOC if the shim was
// attached to a process that had a core already. No call passes a fast path then, and these three
// forward each to that core.
extern HIDDEN uint32_t shim_heap;

// For a block that shim_passes() did not pass.
uintptr_t shim_count_slowly(uintptr_t block, size_t size, void *caller);
void shim_free_slowly(const void *block);
struct detached shim_detach_slowly(const void *block);

// Call it before the block is really freed.
static inline void shim_free(const void *block)
{
    if (shim_may_hold(block))
        shim_free_slowly(block);
}

// Call it before a reallocation, and shim_settle() after.
static inline struct detached shim_detach(const void *block)
{
    return block && shim_may_hold(block) ? shim_detach_slowly(block) : (struct detached){0};
}

static inline void shim_settle(struct detached old, bool is_freed)
{
    if (unlikely(old.session))
        core_primary()->settle(shim_heap, old, is_freed);
}

// The shim's malloc() and free(), whatever those names are bound to.
HIDDEN void *shim_own_malloc(size_t size);
HIDDEN void shim_own_free(void *block);

// Whether hooks may lead to those two, with `next` pointed at the hooked functions.
static inline bool shim_can_serve_hooks(void)
{
    return next.is_attached && shim_heap == HEAP_MALLOC;
}

void shim_set_next_free(void (*function)(void *block));

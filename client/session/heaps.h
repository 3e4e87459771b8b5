// The heaps of this process, and the interval at which the session samples each.
#pragma once

#include <heaptap/heap_profile.h>
#include <stdatomic.h>

#include "client/base/system.h"
#include "common/record.h"

typedef void enable_callback(void *data, const AHeapProfileEnableCallbackInfo *session_info);
typedef void disable_callback(void *data, const AHeapProfileDisableCallbackInfo *session_info);

struct AHeapInfo {
    char name[HEAP_NAME_SIZE];
    _Atomic bool is_registered; // released once the fields that describe it are final
    _Atomic bool is_exact;      // relaxed
    _Atomic bool is_shared;     // by later registrations of its name; relaxed
    _Atomic uint64_t capacity;
    bool is_opt_in; // only a rule that names it exactly turns it on

    // Written under the session's lock. Relaxed: presence_announce_change() publishes them.
    _Atomic uint64_t interval; // 0 while it is off
    uint32_t session;          // the number of the session that it is on in, or 0
    bool is_listed;            // in the presence file
    bool is_announced;         // to the daemon

    enable_callback *on_enable;
    disable_callback *on_disable;
    void *enable_data;
    void *disable_data;
    uint32_t told_session;   // the last that its callbacks were told of, or 0
    _Atomic bool is_watched; // released to hand `told_session` to the callback thread
};

extern HIDDEN struct AHeapInfo heaps[HEAP_IDS];

// sampler_rate() of each heap's interval, kept apart so that the fast path reads a dense array. The
// second is by the low byte of a public id, and lets no block of an exact heap or of malloc's pass.
extern HIDDEN _Atomic uint64_t heap_rates[HEAP_IDS], heap_quick_rates[LAST_PROGRAM_HEAP + 1];

// Takes the next of the program's heaps. When there is none, it returns the last that was
// registered under this name. NULL if there is none of those either, or the name will not do.
struct AHeapInfo *heaps_create(const char *name);

// Whether a heap, or its callbacks, had to be refused for want of an id.
bool heaps_has_refused(void);
void heaps_refuse(void);

// Describes and registers one of the shim's heaps, before the core starts.
void heaps_add_builtin(uint32_t heap, const char *name, bool is_opt_in);

// Call it before the heap is registered.
void heaps_make_exact(uint32_t heap);

// Turns a heap on or off as the rules say. With no rules, it is off.
void heaps_apply(uint32_t heap, const struct heap_rule *rules, uint32_t count, uint32_t session);
void heaps_set_interval(uint32_t heap, uint64_t interval, uint32_t session);

// An exact heap's public id lies past the others, which keeps it off the fast paths at no cost.
enum { EXACT_ID_OFFSET = 1024 };

static inline bool heaps_is_exact(uint32_t heap)
{
    return atomic_load_explicit(&heaps[heap].is_exact, memory_order_relaxed);
}

static inline uint32_t heaps_public_id(uint32_t heap)
{
    return heaps_is_exact(heap) ? heap + EXACT_ID_OFFSET : heap;
}

// These turn a public id into an index, or 0.
static inline uint32_t heaps_exact_index(uint32_t id)
{
    uint32_t heap = id - EXACT_ID_OFFSET;
    return heap <= LAST_PROGRAM_HEAP && heaps_is_exact(heap) ? heap : 0;
}

static inline uint32_t heaps_index(uint32_t id)
{
    return id <= LAST_PROGRAM_HEAP ? id : heaps_exact_index(id);
}

static inline uint64_t heaps_interval(uint32_t heap)
{
    return atomic_load_explicit(&heaps[heap].interval, memory_order_relaxed);
}

static inline uint64_t heaps_rate(uint32_t heap)
{
    return atomic_load_explicit(&heap_rates[heap], memory_order_relaxed);
}

static inline uint64_t heaps_quick_rate(uint32_t id)
{
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
    return ((const uint64_t *)heap_quick_rates)[(uint8_t)id]; // the same load, which can be folded
#else
    return atomic_load_explicit(&heap_quick_rates[(uint8_t)id], memory_order_relaxed);
#endif
}

static inline bool heaps_is_registered(uint32_t heap)
{
    return atomic_load_explicit(&heaps[heap].is_registered, memory_order_acquire);
}

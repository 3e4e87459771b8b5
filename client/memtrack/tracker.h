// An exact heap whose tags are the names of blocks, with a destination for its dump and a limit.
// The named allocators have one, and the preload for UCX has another.
#pragma once

#include <heaptap/named.h>
#include <limits.h>
#include <stdatomic.h>

struct tracker {
    const char *heap_name;
    bool is_always_on; // between start and stop, even with no destination and no limit

    // Frees go on after a stop, so that a recording shows as live only what was never freed. Both
    // are released once the heap is ready.
    _Atomic uint32_t heap;       // 0 until it is first on
    _Atomic uint32_t heap_if_on; // 0 while it is off
    _Atomic uint64_t missed;     // blocks that could not be recorded; relaxed

    // Under the setup lock.
    uint64_t starts;
    uint64_t limit;
    char destination[PATH_MAX];
};

// As heaptap_named_init(), heaptap_named_cleanup() and heaptap_named_dump().
void tracker_start(struct tracker *tracker, const struct heaptap_named_options *options);
void tracker_stop(struct tracker *tracker);
void tracker_dump(struct tracker *tracker, FILE *stream);

heaptap_tag tracker_tag(const char *name);

static inline uint32_t tracker_heap_if_on(struct tracker *tracker)
{
    return atomic_load_explicit(&tracker->heap_if_on, memory_order_acquire);
}

// Returns `block`, which may be NULL.
static inline void *tracker_add(struct tracker *tracker, void *block, size_t size, const char *name,
                                const void *caller)
{
    uint32_t heap = tracker_heap_if_on(tracker);

    if (heap && block) {
        struct heaptap_details details = {.tag = tracker_tag(name), .caller = caller};
        if (!details.tag || heaptap_report(heap, (uintptr_t)block, size, &details) < 0)
            atomic_fetch_add_explicit(&tracker->missed, 1, memory_order_relaxed);
    }
    return block;
}

// As tracker_add(), for a string and its NUL.
char *tracker_add_text(struct tracker *tracker, char *text, const char *name, const void *caller);

static inline void tracker_remove(struct tracker *tracker, const void *block)
{
    uint32_t heap = atomic_load_explicit(&tracker->heap, memory_order_acquire);

    if (heap && block)
        heaptap_free(heap, (uintptr_t)block, NULL, NULL);
}

// A call that may free a block or may fail goes between these two. Once the block is free another
// thread can get its address, so the record waits under an id that no block has. `parked` is a
// local variable of the caller's.
struct parked_block {
    uint32_t heap;
    uintptr_t address;
};

void tracker_park(struct tracker *tracker, struct parked_block *parked, const void *block);
void tracker_settle(const struct parked_block *parked, bool was_freed);

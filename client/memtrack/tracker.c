#include "client/memtrack/tracker.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/memtrack/dump.h"
#include "client/memtrack/setup.h"

#define DESTINATION_VARIABLE "HEAPTAP_MEMTRACK_DEST"
#define LIMIT_VARIABLE "HEAPTAP_MEMTRACK_LIMIT"

enum { GUESS_BITS = 10 };

static uint64_t count_missed(struct tracker *tracker)
{
    return atomic_load_explicit(&tracker->missed, memory_order_relaxed);
}

static void dump_and_abort(void *data, uint32_t heap)
{
    struct tracker *tracker = data;

    // A handler of SIGABRT may allocate or clean up, so it finds tracking off and the lock free.
    setup_lock();
    if (tracker_heap_if_on(tracker)) {
        bool has_destination = strcmp(tracker->destination, "none") != 0;
        dump_send(has_destination ? tracker->destination : "stderr", heap, count_missed(tracker));
        setup_complain("%s: aborting, as live blocks have reached the limit of %" PRIu64 " bytes",
                       tracker->heap_name, tracker->limit);
        atomic_store_explicit(&tracker->heap_if_on, 0, memory_order_release);
    }
    setup_unlock();
    abort();
}

// Returns NULL if there is none, or a bad one.
static const char *choose_destination(const char *given)
{
    const char *destination = given ? given : setup_text(DESTINATION_VARIABLE);

    if (!destination || dump_is_destination(destination))
        return destination;
    setup_complain("ignoring %s: '%.200s' is not stdout, stderr, none or file:PATH",
                   given ? "the destination of the dump" : DESTINATION_VARIABLE, destination);
    return NULL;
}

static void turn_on(struct tracker *tracker)
{
    struct heaptap_options options = {
        .limit = tracker->limit, .on_limit = dump_and_abort, .data = tracker};
    uint32_t heap = atomic_load_explicit(&tracker->heap, memory_order_relaxed);

    if (!heap)
        heap = heaptap_register_exact(AHeapInfo_create(tracker->heap_name));
    atomic_store_explicit(&tracker->heap, heap, memory_order_release);
    if (heaptap_clear(heap) < 0 || heaptap_configure(heap, &options) < 0) {
        setup_complain("%s: tracking stays off, as there is no memory or there are 255 heaps",
                       tracker->heap_name);
        return;
    }
    atomic_store_explicit(&tracker->missed, 0, memory_order_relaxed);
    atomic_store_explicit(&tracker->heap_if_on, heap, memory_order_release);
}

void tracker_start(struct tracker *tracker, const struct heaptap_named_options *options)
{
    setup_lock();
    if (tracker->starts++ == 0) {
        const char *destination = choose_destination(options ? options->destination : NULL);
        snprintf(tracker->destination, sizeof tracker->destination, "%s",
                 destination ? destination : "none");
        tracker->limit = options && options->limit ? options->limit : setup_size(LIMIT_VARIABLE, 0);
        if (destination || tracker->limit || tracker->is_always_on)
            turn_on(tracker);
    }
    setup_unlock();
}

void tracker_stop(struct tracker *tracker)
{
    setup_lock();
    uint32_t heap = tracker_heap_if_on(tracker);
    if (tracker->starts > 0 && --tracker->starts == 0 && heap) {
        atomic_store_explicit(&tracker->heap_if_on, 0, memory_order_release);
        dump_send(tracker->destination, heap, count_missed(tracker));
    }
    setup_unlock();
}

void tracker_dump(struct tracker *tracker, FILE *stream)
{
    uint32_t heap = tracker_heap_if_on(tracker);

    if (heap && stream)
        dump_write(stream, heap, count_missed(tracker));
}

// Names are mostly literals, so the tag last seen at an address is a good guess, and checking it is
// cheaper than hashing the name.
heaptap_tag tracker_tag(const char *name)
{
    static _Atomic heaptap_tag guesses[1 << GUESS_BITS]; // released after the tag is made

    if (!name || !*name)
        name = "(unnamed)";
    _Atomic heaptap_tag *guess =
        &guesses[(uintptr_t)name * 0x9e3779b97f4a7c15 >> (64 - GUESS_BITS)];
    heaptap_tag tag = atomic_load_explicit(guess, memory_order_acquire);
    if (strcmp(name, heaptap_tag_name(tag)) != 0) {
        tag = heaptap_tag_named(name);
        atomic_store_explicit(guess, tag, memory_order_release);
    }
    return tag;
}

char *tracker_add_text(struct tracker *tracker, char *text, const char *name, const void *caller)
{
    if (text && tracker_heap_if_on(tracker))
        tracker_add(tracker, text, strlen(text) + 1, name, caller);
    return text;
}

// No two calls under way share a local variable, and the complement of its address is the kernel's.
static uint64_t parking_id(const struct parked_block *parked)
{
    return ~(uint64_t)(uintptr_t)parked;
}

void tracker_park(struct tracker *tracker, struct parked_block *parked, const void *block)
{
    parked->heap = block ? atomic_load_explicit(&tracker->heap, memory_order_acquire) : 0;
    parked->address = (uintptr_t)block;
    if (parked->heap)
        heaptap_move(parked->heap, parked->address, parking_id(parked));
}

void tracker_settle(const struct parked_block *parked, bool was_freed)
{
    if (parked->heap && was_freed)
        heaptap_free(parked->heap, parking_id(parked), NULL, NULL);
    else if (parked->heap && heaptap_find(parked->heap, parking_id(parked), NULL) == 0)
        heaptap_move(parked->heap, parking_id(parked), parked->address);
}

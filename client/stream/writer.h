// Where a stream's next record goes, so long as it needs no thought. The channel sets that up.
#pragma once

#include "client/base/system.h"
#include "common/ring.h"

struct writer {
    uintptr_t base; // the next record goes to `base` + `head`
    uint64_t head;
    uint64_t calm_end;           // records may be written up to this position
    _Atomic uint64_t *published; // the daemon's copy of `head`
};

static inline bool writer_has_room(const struct writer *writer, uint64_t size)
{
    return likely(writer->head + size <= writer->calm_end);
}

static inline char *writer_place(const struct writer *writer)
{
    return (char *)(writer->base + writer->head);
}

// Call it once a record is in its place. A client that dies before has published none of it.
static inline void writer_publish(struct writer *writer, uint64_t size)
{
    enum { PREFETCH_DISTANCE = 8 * CACHE_LINE };
    const char *place = writer_place(writer);

    writer->head += size;
    atomic_store_explicit(writer->published, writer->head, memory_order_release);

    // The daemon's core has had these lines last. A prefetch past the end does no harm. Compilers
    // ask only to read, unless they may assume a recent processor; older ones ignore this.
#ifdef __x86_64__
    __asm__ volatile("prefetchw %c1(%0)" : : "r"(place), "i"(PREFETCH_DISTANCE));
    __asm__ volatile("prefetchw %c1(%0)" : : "r"(place), "i"(PREFETCH_DISTANCE + CACHE_LINE));
#else
    __builtin_prefetch(place + PREFETCH_DISTANCE, 1);
#endif
}

// For a thread that has abandoned a record.
static inline void writer_repair(struct writer *writer)
{
    if (writer->published)
        writer->head = atomic_load_explicit(writer->published, memory_order_relaxed);
}

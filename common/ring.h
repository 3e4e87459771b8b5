// The memory that a client shares with the daemon for one session: a sealed memfd.
//
//     0                  RING_DATA_OFFSET            + ring size
//     | struct ring_status | records ................... | room for the last record to run on |
//
// A record starts at (position mod ring size) and is never split, hence the room at the end. When
// records go over the socket there is only the status. There is one producer, since the client
// writes under a lock, and one consumer. The daemon trusts nothing that it reads here.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "common/record.h"

enum { RING_DATA_OFFSET = 65536, CACHE_LINE = 64 };

// Why a client left its session unasked.
enum departure {
    DEPARTURE_NONE,
    DEPARTURE_DAEMON_SILENT,
    DEPARTURE_SOCKET_LOST,
    DEPARTURE_NO_MEMORY,
    DEPARTURE_INVITED_ELSEWHERE,
};

struct ring_losses {
    _Atomic uint64_t samples;
    _Atomic uint64_t bytes;
    _Atomic uint64_t frees; // includes those that are only waiting for room
};

// Atomics whose ordering is not given are relaxed.
struct ring_status {
    // Written by the client.
    _Alignas(CACHE_LINE) _Atomic uint64_t head; // released after a record; the daemon acquires it
    _Alignas(CACHE_LINE) _Atomic uint32_t departure; // released after its last record, likewise
    _Atomic uint32_t has_joined;
    _Atomic uint32_t has_called_exit;
    _Atomic uint32_t is_strained;   // it has widened its interval, or has frees waiting
    _Atomic uint32_t lost_children; // forked, and could not connect
    _Atomic uint32_t lost_messages; // findings, snapshots and changes of tag that found no room
    struct ring_losses losses[HEAP_IDS];
    struct ring_capacity {
        _Atomic uint64_t bytes, peak;
    } capacities[HEAP_IDS];

    // Written by the daemon.
    _Alignas(CACHE_LINE) _Atomic uint64_t tail; // released after reading; the client acquires it
    _Atomic uint32_t heartbeat;                 // changes several times a second
    _Atomic uint32_t is_over;
    _Atomic uint32_t least_widening; // raised to stay within the daemon's memory budget
};

static_assert(sizeof(struct ring_status) == 10752, "wire size");

// One side's view. Each keeps its own position here, where the other cannot change it.
struct ring {
    struct ring_status *status;
    char *data;
    uint64_t size;
    uint64_t head;
    uint64_t tail;
};

static inline size_t ring_data_length(uint64_t ring_size)
{
    return ring_size ? ring_size + MAX_RECORD_SIZE : 0;
}

// For the producer: whether the ring would hold at most `limit` bytes with `size` more. It looks
// at the consumer's cache line only when its last look no longer suffices.
static inline bool ring_fits(struct ring *ring, uint64_t size, uint64_t limit)
{
    if (ring->head + size - ring->tail <= limit)
        return true;
    ring->tail = atomic_load_explicit(&ring->status->tail, memory_order_acquire);
    return ring->head + size - ring->tail <= limit;
}

// The record must fit. A client that dies in here has published none of it.
static inline void ring_write(struct ring *ring, const void *record, uint64_t size)
{
    char *place = ring->data + (ring->head & (ring->size - 1));

    // The consumer's core has had these lines last. A prefetch past the end does no harm.
    __builtin_prefetch((void *)((uintptr_t)place + size + 4 * (uintptr_t)CACHE_LINE), 1);
    memcpy(place, record, size);
    ring->head += size;
    atomic_store_explicit(&ring->status->head, ring->head, memory_order_release);
}

// For the consumer: takes in what has been published. False if the head makes no sense.
static inline bool ring_refresh(struct ring *ring)
{
    ring->head = atomic_load_explicit(&ring->status->head, memory_order_acquire);
    return ring->head - ring->tail <= ring->size && ring->head % RECORD_ALIGNMENT == 0;
}

// The unread bytes that lie together. They end with a whole record, or with part of one that
// starts past the ring's size and so is not there: stop reading at `*starts_before`.
static inline const char *ring_peek(const struct ring *ring, size_t *size, size_t *starts_before)
{
    uint64_t offset = ring->tail & (ring->size - 1);
    uint64_t unread = ring->head - ring->tail;
    uint64_t to_end = ring->size - offset;

    *starts_before = unread < to_end ? unread : to_end;
    *size = unread < to_end + MAX_RECORD_SIZE ? unread : to_end + MAX_RECORD_SIZE;
    return ring->data + offset;
}

static inline void ring_consume(struct ring *ring, uint64_t size)
{
    ring->tail += size;
    atomic_store_explicit(&ring->status->tail, ring->tail, memory_order_release);
}

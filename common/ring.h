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

// A client that was attached has no presence file. This page serves as one during its session.
enum { RING_PRESENCE_OFFSET = RING_DATA_OFFSET - 4096 };

enum exit_state { EXIT_UNWATCHED, EXIT_WATCHED, EXIT_BEGUN, EXIT_WAITING };

// Why a heap whose allocator needs hooks is missing, or a part of it.
enum hook_fault {
    HOOK_FAULT_NONE,
    HOOK_FAULT_INCOMPLETE, // a function that allocates could not be hooked, but the others are
    HOOK_FAULT_IMMOVABLE,
    HOOK_FAULT_UNWRITABLE,
};

// Why a client left its session unasked.
enum departure {
    DEPARTURE_NONE,
    DEPARTURE_DAEMON_SILENT,
    DEPARTURE_SOCKET_LOST,
    DEPARTURE_NO_MEMORY,
    DEPARTURE_INVITED_ELSEWHERE,
    DEPARTURE_SANDBOX,
};

struct ring_losses {
    _Atomic uint64_t samples;
    _Atomic uint64_t bytes;
    _Atomic uint64_t frees; // includes those that are only waiting for room
};

enum { MOST_OWN_MAPPINGS = 2048 };

// The memory that the client has mapped for itself. An unused item starts at 0.
struct own_mappings {
    _Atomic uint32_t count;
    struct {
        _Atomic uint64_t start, size;
    } items[MOST_OWN_MAPPINGS];
};

// A program that the client runs, and that the daemon is to expect a hello from. There are many
// producers, since threads and children of vfork() share the queue. Either side takes a slot by
// changing its `ticket` to EXEC_SLOT_BUSY. All of the queue's atomics are sequentially consistent.
enum { EXEC_SLOTS = 32, EXEC_SLOT_FREE = 0, EXEC_SLOT_BUSY, FIRST_EXEC_TICKET = 1 << 30 };

enum exec_kind {
    EXEC_DIRECT,  // `pid` is about to call exec
    EXEC_SPAWNED, // `pid` has come from posix_spawn()
    EXEC_SHELL,   // system() or popen(), which tell no pid, will start a shell that is hindered
    EXEC_FAILED,  // the call with `failed_ticket` has returned
};

// Why the client thinks that the program will not join.
enum exec_hindrance { EXEC_UNHINDERED, EXEC_LOSES_ENVIRONMENT, EXEC_IS_SANDBOXED, EXEC_IS_CUT_OFF };

struct ring_exec {
    _Atomic uint32_t ticket;
    uint32_t failed_ticket;
    int32_t pid;
    uint16_t kind, hindrance;
    char path[432]; // absolute, if that is known
};
static_assert(sizeof(struct ring_exec) == 448, "wire size");

// A page that all of a daemon's clients map read-only. The daemon holds a robust futex in it, which
// the kernel marks the moment that the daemon dies.
struct lifeline {
    _Atomic uint32_t futex;
};

// Atomics whose ordering is not given are relaxed.
struct ring_status {
    // Written by the client.
    _Alignas(CACHE_LINE) _Atomic uint64_t head; // released after a record; the daemon acquires it
    _Atomic uint32_t shard_count;               // that may have records; released before those are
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
    _Atomic uint64_t releasing_from; // or 0; see ring_reserve()
    _Atomic uint32_t
        wait_level; // or 0; a client that may wait does so once its ring holds this much
    _Atomic uint16_t wants_execs;    // the daemon reads `execs`
    _Atomic uint16_t has_lost_execs; // set by the client, when it finds no free slot
    _Atomic uint32_t exec_changes;   // raised by the client, after it has filled one

    // Written by the client.
    _Alignas(CACHE_LINE) _Atomic uint64_t reserved; // 0 for a client that reserves nothing
    _Atomic uint64_t forbidden_calls;               // by its seccomp filters, as a call_set
    _Atomic uint32_t sandboxed_children;            // forked, and were forbidden to connect
    struct own_mappings mappings;
    struct ring_exec execs[EXEC_SLOTS];
    _Atomic uint32_t forks;          // raised before each, and so before any later record
    _Atomic uint32_t lacks_heap_ids; // a heap was refused, as all ids were taken

    // Written by the daemon.
    _Atomic uint32_t takes_heirs;

    // Written by the client.
    _Atomic uint32_t uses_presence_page; // the one at RING_PRESENCE_OFFSET
    struct ring_hooks {
        _Atomic uint32_t cover_malloc; // so what its hello said of malloc no longer holds
        _Atomic uint32_t fault;        // an `enum hook_fault`; released after `heap`
        char heap[HEAP_NAME_SIZE];
    } hooks;

    // Written by the daemon: the socket through which attached processes join has been closed.
    _Atomic uint32_t is_forwarder_gone;
    _Atomic uint32_t wants_mappings; // in HEAP_UNLISTED

    // The daemon sets EXIT_WATCHED, and the first thread to exit EXIT_BEGUN and then EXIT_WAITING.
    // The daemon sets EXIT_UNWATCHED once it has taken an account. Each is released and acquired.
    _Atomic uint32_t exit_state;
    _Atomic uint32_t scan_state; // the same for a search for leaks

    // Written by the client: the first three before it waits for that search.
    _Atomic uint64_t exit_stack, exit_thread_pointer;
    _Atomic uint32_t clears_blocks;
    _Atomic uint32_t has_suspended;

    // Written by the daemon, before the client has the memory.
    _Atomic uint32_t takes_differences, takes_ticks;
    _Atomic uint32_t most_shards; // 0 if no pool follows the ring

    // Written by the client.
    _Atomic uint32_t counts_ticks; // before its first record
};

// Clients of other releases meet the daemon here, so it only ever grows at the end.
static_assert(offsetof(struct ring_status, reserved) == 10752, "wire size");
static_assert(sizeof(struct ring_status) <= RING_PRESENCE_OFFSET, "it fits before that page");

// One side's view. Each keeps its own position here, where the other cannot change it.
struct ring {
    struct ring_status *status;
    char *data;
    uint64_t size;
    uint64_t head;
    uint64_t tail;
    uint64_t reserved; // by the producer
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

// The consumer gives the ring's unused pages back to the kernel, and a record written there at that
// moment would be wiped. So the producer reserves room before it writes, a step at a time, and the
// consumer says from which position it is releasing. Each writes its own word and then reads the
// other's, sequentially consistent, so one of them sees the other.
enum { RING_RESERVATION = 64 << 10 };

// For the producer: false if it may not yet write `size` more bytes.
static inline bool ring_reserve(struct ring *ring, uint64_t size)
{
    if (ring->head + size <= ring->reserved)
        return true;

    uint64_t wanted = ring->head + RING_RESERVATION;
    ring->status->reserved = wanted;
    uint64_t releasing_from = ring->status->releasing_from;
    if (releasing_from && releasing_from < wanted)
        return false;
    ring->reserved = wanted;
    return true;
}

// For the consumer: whether the room from position `start` on is its own, until it names a later
// position, or 0 for none.
static inline bool ring_take_room(struct ring *ring, uint64_t start)
{
    ring->status->releasing_from = start;
    uint64_t reserved = ring->status->reserved;
    return reserved && reserved <= start;
}

// The record must fit, and have been reserved. A client that dies in here has published none of it.
static inline void ring_write(struct ring *ring, const void *record, uint64_t size)
{
    memcpy(ring->data + (ring->head & (ring->size - 1)), record, size);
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

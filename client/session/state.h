// The session's state. Only the files that implement session.h, heritage.h, shards.h, blocks.h
// and recorder.h may include this.
#pragma once

#include "client/base/lock.h"
#include "client/base/thread.h"
#include "client/loader/guard.h"
#include "client/session/live_set.h"
#include "client/session/presence.h"
#include "client/stream/journal.h"

// The kernel zeroes this in a forked child, even after a _Fork() that runs no handlers. It is
// written under the session's lock, and may be read without it.
struct membership {
    // Whether it has its own presence, and has looked for a session. Released when set.
    _Alignas(LARGEST_PAGE) _Atomic bool is_initialised;
    _Atomic uint32_t daemon_changes; // those that have been acted on; released when set
    _Atomic uint32_t number;         // released when set
    _Atomic uint32_t max_depth;      // relaxed
    _Atomic uint64_t next_seed;      // relaxed
    uint32_t invitation;
    long pid;
    struct lock start_lock; // for the threads of a child, until it is initialised
};

// A part of the live blocks, with the stream that reports them. It is used under its `lock`. The
// main shard's lock is the session's, and is taken before any other's.
struct shard {
    // Every record writes these, so they share a cache line, and what is only read stays out of it.
    _Alignas(CACHE_LINE) struct lock lock;
    struct writer writer;
    uint64_t last_walk; // the `walks` of the trail that its last sample came with, or 0
    uint64_t check_time,
        check_period; // when it last saw to the channel, and how soon it must again

    _Alignas(CACHE_LINE) uint32_t session; // its number; 0 while the shard is closed
    bool holds_session_lock;               // its holder does, though it is not the main one
    uint64_t journal_size;                 // that its stream is known to follow
    char thread_name[THREAD_NAME_SIZE];    // that the daemon heard last
    struct live_set live;
};

// A forked child gets a copy of these, of which it keeps only the live sets.
extern HIDDEN struct shard shards[MOST_SHARDS];
#define MAIN_SHARD (&shards[0])

// It is used under the main shard's lock.
struct session {
    struct channel channel;
    struct lock mapping_lock;

    // What the daemon has yet to hear.
    bool has_unannounced_heaps;
    struct journal_cursor journal;
    uint64_t shards_with_deferred; // a bit for each that has frees waiting

    struct session_config config;
    bool is_joined;       // all of the above is set
    bool is_fork_counted; // in a child: its parent has told the daemon of the fork
};

extern HIDDEN struct membership membership;
extern HIDDEN struct session session;

// presence_timeout(), for the locks.
extern HIDDEN uint64_t session_timeout;

// These need the lock.
void session_end(void);
void session_list_heap(uint32_t heap);
void session_apply_rules(void);
bool session_announce_heaps(void);

// Sends the frees that were waiting for room, and checks the channel.
void session_poll(void);

// Sends the heaps, frames and tags that the daemon has yet to hear of.
static inline bool session_send_context(void)
{
    return (likely(!session.has_unannounced_heaps) || session_announce_heaps()) &&
           journal_send(&session.journal, &session.channel);
}

// Records the free of a block that was detached from the main shard.
void blocks_record_free(uint32_t slot);

// These do not.
void blocks_count_lost_free(uint32_t heap);

// Takes the lock if there is a session. If it cannot, it counts a lost free.
bool blocks_lock(struct guard *guard, uint32_t heap);

// Whether session_refresh_if_stale() would do nothing.
static inline bool session_is_current(void)
{
    return presence_is_unchanged() &&
           atomic_load_explicit(&membership.is_initialised, memory_order_acquire);
}

static inline uint32_t session_number(void)
{
    return atomic_load_explicit(&membership.number, memory_order_acquire);
}

// For a guard: mends and unlocks what the thread has abandoned. `heap` is charged with a lost free.
void session_recover(void *heap);

// The caller must have a guard that leads to session_recover(), and `is_locking` must be false.
static inline bool session_lock_guarded(void)
{
    thread_set(&this_thread.is_locking, true);
    if (likely(lock_acquire(&MAIN_SHARD->lock, session_timeout)))
        return true;
    thread_set(&this_thread.is_locking, false);
    return false;
}

static inline void session_unlock_guarded(void)
{
    if (unlikely(session.channel.is_broken))
        session_end();
    lock_release(&MAIN_SHARD->lock);
    thread_set(&this_thread.is_locking, false);
}

// False if the wait ran out, or this is a signal handler that interrupted the holder. `guard` lies
// in the frame of the function that unlocks, and `heap` may be 0.
static inline bool session_lock(struct guard *guard, uint32_t heap)
{
    if (unlikely(this_thread.is_locking))
        return false;
    guard_push(guard, session_recover, (void *)(uintptr_t)heap);
    if (likely(session_lock_guarded()))
        return true;
    guard_pop(guard);
    return false;
}

static inline void session_unlock(const struct guard *guard)
{
    session_unlock_guarded();
    guard_pop(guard);
}

// The session's state. Only session.c and the files that implement blocks.h may include this.
#pragma once

#include "client/base/lock.h"
#include "client/base/thread.h"
#include "client/session/live_set.h"
#include "client/stream/journal.h"

// The kernel zeroes this in a forked child, even after a _Fork() that runs no handlers. All of it
// is used under `lock`; the atomics may also be read without it.
struct session {
    // Whether it has its own presence, and has looked for a session. Released when set.
    _Alignas(LARGEST_PAGE) _Atomic bool is_initialised;
    _Atomic uint32_t daemon_changes; // those that have been acted on; released when set
    _Atomic uint32_t number;         // released when set
    _Atomic uint32_t max_depth;      // relaxed
    _Atomic uint64_t next_seed;      // relaxed
    uint32_t invitation;
    int pid;

    // Every record writes these and the ring's head, so they share a cache line that passes from
    // thread to thread, and what is only read stays out of it.
    _Alignas(CACHE_LINE) struct lock lock;
    struct lock mapping_lock;
    struct clock_reading clock;
    struct channel channel;

    _Alignas(CACHE_LINE) struct live_set live;

    // What the daemon has yet to hear, or heard last.
    bool has_unannounced_heaps;
    struct journal_cursor journal;
    char thread_name[THREAD_NAME_SIZE];

    struct session_config config;
};

extern HIDDEN struct session session;

// How long a thread waits for the lock, and for a daemon's answer.
extern HIDDEN uint64_t session_timeout;

// These need the lock.
void session_end(void);
bool session_announce_heaps(void);

// Sends the frees that were waiting for room, and checks the channel.
void session_poll(uint64_t now);

static inline bool session_send_free(uint32_t slot, uint64_t now)
{
    struct record_free record = {record_header_for(RECORD_FREE, sizeof record), slot,
                                 now - session.channel.start_time};
    return channel_send_sized(&session.channel, &record.header, sizeof record);
}

// Sends the heaps, frames and tags that the daemon has yet to hear of.
static inline bool session_send_context(void)
{
    return (likely(!session.has_unannounced_heaps) || session_announce_heaps()) &&
           journal_send(&session.journal, &session.channel);
}

// Records the free of a detached block.
void blocks_record_free(uint32_t slot);

// These do not.
void blocks_count_lost_free(uint32_t heap);

// Takes the lock if there is a session. If it cannot, it counts a lost free.
bool blocks_lock(uint32_t heap);

static inline uint32_t session_number(void)
{
    return atomic_load_explicit(&session.number, memory_order_acquire);
}

// False if the wait ran out, or this is a signal handler that interrupted the holder.
static inline bool session_lock(void)
{
    if (unlikely(this_thread.is_locking))
        return false;
    thread_set(&this_thread.is_locking, true);
    if (likely(lock_acquire(&session.lock, session_timeout)))
        return true;
    thread_set(&this_thread.is_locking, false);
    return false;
}

static inline void session_unlock(void)
{
    if (unlikely(session.channel.is_broken))
        session_end();
    lock_release(&session.lock);
    thread_set(&this_thread.is_locking, false);
}

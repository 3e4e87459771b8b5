// This process's part in a session: joining one when invited, and leaving it.
//
// No thread of ours watches for that. Every report call compares the presence page's epoch with
// its thread's copy, and the first to see a change does the work here.
#pragma once

#include "client/core/channel.h"
#include "client/core/journal.h"
#include "client/core/live_set.h"
#include "client/core/lock.h"
#include "client/core/thread.h"

// The kernel zeroes this in a forked child, even after a _Fork() that runs no handlers. All of it
// is used under `lock`; the atomics may also be read without it.
struct session {
    // Whether it has its own presence, and has looked for a session. Released when set.
    _Alignas(LARGEST_PAGE) _Atomic bool is_settled;
    _Atomic uint32_t daemon_changes; // the last that was answered; released when set
    _Atomic uint64_t number;    // of the session, counted in this process, or 0; released when set
    _Atomic uint32_t max_depth; // relaxed
    _Atomic uint64_t next_seed; // relaxed
    uint32_t invitation;
    int pid;

    // Every record writes these and the ring's head, so they share a cache line that passes from
    // thread to thread, and what is only read stays out of it.
    _Alignas(CACHE_LINE) struct lock lock;
    struct lock mapping_lock;         // of mappings.c; taken before the others
    uint64_t clock_time, clock_ticks; // of the last reading of the clock
    struct channel channel;

    _Alignas(CACHE_LINE) struct live_set live;

    // What the daemon has yet to hear, or heard last.
    bool has_unannounced_heaps;
    struct journal_cursor journal;
    char thread_name[THREAD_NAME_SIZE];

    struct session_config config;
};

extern HIDDEN struct session session;

// How long a thread waits for the lock, and for a daemon's welcome.
extern HIDDEN uint64_t session_patience;

// Makes the process visible, and joins a session that is waiting for it.
void session_start_up(uint32_t hello_flags);

// Call these in the child of a fork, and after a heap is registered.
void session_after_fork(void);
void session_add_heap(uint32_t heap);

// Answers the daemon's bell, and draws this thread's countdowns afresh.
void session_refresh(void);

// These need the lock.
void session_end(void);
bool session_announce_heaps(void);

// Sends the frees that were waiting for room, and checks the channel.
void session_tend(uint64_t now);

// The time, to within a few microseconds. The cycle counter is several times quicker to read than
// the clock, and tells when the last reading will still do.
static inline uint64_t session_now(void)
{
    if (!system_may_read_counter())
        return system_now_by_kernel();

#ifdef __x86_64__
    enum { FRESH_TICKS = 4096 };
    uint64_t ticks = __builtin_ia32_rdtsc();

    if (ticks - session.clock_ticks < FRESH_TICKS)
        return session.clock_time;
    session.clock_ticks = ticks;
#endif
    return session.clock_time = system_now_by_counter();
}

static inline uint64_t session_time(uint64_t now)
{
    return now - session.channel.start_time;
}

static inline bool session_send_free(uint32_t slot, uint64_t now)
{
    struct record_free record = {record_header_for(RECORD_FREE, sizeof record), slot,
                                 session_time(now)};
    return channel_send_sized(&session.channel, &record.header, sizeof record);
}

// Sends the heaps, frames and tags that the daemon has yet to hear of.
static inline bool session_send_context(void)
{
    return (likely(!session.has_unannounced_heaps) || session_announce_heaps()) &&
           journal_send(&session.journal, &session.channel);
}

// These do not.
void session_set_capacity(uint32_t heap, uint64_t bytes);

static inline uint64_t session_number(void)
{
    return atomic_load_explicit(&session.number, memory_order_acquire);
}

static inline uint32_t session_widening(void)
{
    return atomic_load_explicit(&session.channel.widening, memory_order_relaxed);
}

// False if the wait ran out, or this is a signal handler that interrupted the holder.
static inline bool session_lock(void)
{
    if (unlikely(this_thread.is_locking))
        return false;
    thread_set(&this_thread.is_locking, true);
    if (likely(lock_acquire(&session.lock, session_patience)))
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

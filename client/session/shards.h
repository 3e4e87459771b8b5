// The shards of common/shards.h, among which malloc's blocks are divided.
//
// Allocators give each thread addresses of its own. So a region of addresses goes to the shard of
// the first thread that has a sample there, and a thread mostly writes only what its own core has
// cached. Other heaps are in the main shard, since their blocks can move and be freed by range.
#pragma once

#include "client/session/state.h"

// Each is released once the region's shard is known for this session.
extern HIDDEN _Atomic bool claimed_regions[REGIONS];

static inline struct shard *shard_at(uint32_t index)
{
    struct shard *shard = &shards[index];

    __asm__("" : "+r"(shard)); // or gcc would work the address out again for each use
    return shard;
}

// For a thread that has a guard, as for session_lock_guarded(). False if the lock is stuck.
bool shards_claim_region(uint32_t region, uint32_t number);

// Locks a shard, for a thread that has a guard which leads to session_recover().
static inline bool shard_lock(struct shard *shard)
{
    thread_set(&this_thread.is_locking, true);
    if (likely(lock_acquire(&shard->lock, session_timeout)))
        return true;
    thread_set(&this_thread.is_locking, false);
    return false;
}

void shard_unlock_slowly(struct shard *shard);

static inline void shard_unlock(struct shard *shard)
{
    if (unlikely(shard->holds_session_lock)) {
        shard_unlock_slowly(shard);
        return;
    }
    lock_release(&shard->lock);
    thread_set(&this_thread.is_locking, false);
}

// Whether `size` bytes can simply be written at this time.
static inline bool shard_is_calm(const struct shard *shard, uint64_t size, uint64_t time)
{
    return writer_has_room(&shard->writer, size) &&
           likely(time - shard->check_time < shard->check_period);
}

// For a locked shard that is not calm, or whose next record needs more of the journal: gets the
// session's lock too, and sees to the channel. The shard is unlocked meanwhile. On false the
// session has changed or a lock is stuck, and nothing is locked. The main shard stays locked, and
// never fails.
bool shard_catch_up(struct shard *shard);

// The rest need the session's lock.

// Has the shard's next record follow all that it may name. False if there was no room for that.
bool shard_follow_context(struct shard *shard);

static inline bool shard_send(struct shard *shard, const struct record_header *record)
{
    return channel_send_in(&session.channel, shard->live.shard, &shard->writer, record);
}

// Sends the free of a detached block, or keeps it until there is room.
void shard_send_free(struct shard *shard, uint32_t slot);
void shards_send_deferred_frees(void);

// Has the main stream's next record come after all that other shards have so far.
bool shards_mark_time(void);

// Makes the shards that are open, which in a forked child are its parent's, those of a session.
void shards_begin(uint32_t number);

// Forgets every block. A shard whose lock is stuck keeps its memory.
void shards_close(void);

// A bit for each shard that has a live set. The main one's is always set.
uint64_t shards_open(void);

#define shards_for_each(shard, bits)                         \
    for (uint64_t left_ = (bits); left_; left_ &= left_ - 1) \
        for (struct shard *shard = &shards[__builtin_ctzll(left_)]; shard; (shard) = NULL)

// Mends and unlocks the shard that this thread has abandoned, if that is not the main one.
void shards_recover(void);
void shard_repair(struct shard *shard);

// For a forked child: frees the locks of threads that it does not have, and drops their shards'
// memory without touching it.
void shards_drop_foreign(void);

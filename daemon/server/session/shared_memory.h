// The memory that the daemon shares with its clients: each one's ring, and the lifeline.
#pragma once

#include <sys/types.h>

#include "daemon/intake/merge.h"

// Maps a ring whose `size` is set, and offers a pool of chunks if `most_shards` is not 0. Returns
// its memfd, or a negative errno.
int shared_ring_create(struct ring *ring, const struct session_id *session_id,
                       uint32_t most_shards);

// Maps the pool, which most clients never use, and moves nothing else. NULL if there is no room.
struct chunk_pool *shared_pool_open(const struct ring *ring);
void shared_pool_close(struct chunk_pool *pool);

// Gives back the pages of the chunks that are free, and that have not been used since the last
// call. `resident` has a bit for each that may have pages.
void shared_pool_release(struct merge *merge, uint64_t resident[CHUNKS / 64]);

// Has a client with no presence file look at its session, when it next calls into libheaptap.
void shared_ring_notify(struct ring *ring);

void shared_ring_destroy(struct ring *ring);

// Whether the process has mapped any part of a ring of that session.
bool shared_ring_is_mapped_by(pid_t pid, const struct session_id *session_id);

// Where a ring's pages were last given back. Start from a zeroed one.
struct ring_upkeep {
    uint64_t clean_until; // a position
    uint64_t last_tail;   // at the last check of its pace
    bool is_kept;         // it is filled so fast that its pages would be needed again at once
};

// Gives the pages that have been read back to the kernel, if there are at least `least` bytes.
void shared_ring_release(struct ring *ring, struct ring_upkeep *upkeep, uint64_t least);

// A descriptor of the `struct lifeline`, which stays this module's, or -1. Call it on the thread
// whose end is the daemon's.
int shared_lifeline(void);

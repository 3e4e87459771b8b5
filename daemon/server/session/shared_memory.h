// The memory that the daemon shares with its clients: each one's ring, and the lifeline.
#pragma once

#include <sys/types.h>

#include "common/ring.h"

// Maps a ring whose `size` is set. Returns its memfd, or a negative errno.
int shared_ring_create(struct ring *ring, const struct session_id *session_id);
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

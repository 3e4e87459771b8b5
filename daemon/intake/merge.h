// Feeds an intake from a client's ring and from its other shards' streams, in the order of time.
//
// A record is published before the call that made it returns, so one that is still being written
// can be no cause of another, and may come late. But the streams' heads cannot be read all at once.
// So they are read twice, and the merge ends with the last record that the first reading saw. All
// that came before that one had been published by the second.
#pragma once

#include "common/shards.h"
#include "daemon/intake/intake.h"

// Start from a zeroed one, and set `pool` when it is needed.
struct merge {
    struct chunk_pool *pool;
    uint64_t used_chunks[CHUNKS / 64]; // a bit for each that it has read, for others to clear

    struct shard_reader {
        uint64_t tail, head;
        uint32_t chunk; // 0 before the first
        uint32_t offset;
    } readers[MOST_SHARDS];
};

// Takes in all that has been published, and adds the number of bytes to `bytes_read`. Returns 0, or
// 1 if the intake has paused, or a negative errno. With MERGE_NEEDS_POOL it has read nothing.
enum { MERGE_NEEDS_POOL = 2 };
int merge_read(struct merge *merge, struct ring *ring, struct intake *intake, uint64_t *bytes_read,
               struct error *error);

bool merge_shards_have_records(const struct merge *merge, const struct ring *ring);

// It touches one line of a client that has no shards.
static inline bool merge_has_records(const struct merge *merge, const struct ring *ring)
{
    return ring->status->head != ring->tail ||
           (ring->status->shard_count > 1 && merge_shards_have_records(merge, ring));
}

// The bytes that were left unread.
uint64_t merge_unread(const struct merge *merge, const struct ring *ring);

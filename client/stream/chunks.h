// The client's side of the pool of chunks in common/shards.h. It is used under the session's lock.
#pragma once

#include "client/stream/writer.h"

// Maps the start of the pool, while the shared memory's descriptor is at hand.
void chunks_offer(int memory, uint64_t offset);

// Maps the rest, which most processes never need. False if there is no pool.
bool chunks_open(void);
void chunks_close(void);

// Puts private memory in the pool's place, for a thread that may yet write to a chunk. The first
// keeps that until chunks_close(), and the second for good.
void chunks_disown(void);
void chunks_abandon(void);

// The bytes in chunks that have been filled, and that the daemon has yet to give back.
uint64_t chunks_unread(void);

// The bytes that are left in a shard's chunk.
uint64_t chunks_room(uint32_t shard, const struct writer *writer);

// Goes on to a new chunk. False if none is free.
bool chunks_extend(uint32_t shard, struct writer *writer);

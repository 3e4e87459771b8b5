// How threads report malloc's blocks without waiting for each other.
//
// A client divides the addresses among shards, each with its own lock, slots and stream of records.
// So a block's sample and its free are in one stream. Shard 0 is the main one, whose stream is the
// ring and also has all other records. The daemon merges the streams by their records' times.
//
// The other streams are chains of chunks from one pool, which follows the ring in the shared
// memory. The client takes the first chunk that is free, and the daemon frees each once it is read.
// So only as many are in use as the daemon is behind, however many shards there are.
#pragma once

#include "common/ring.h"

enum { CHUNK_SIZE = 32 << 10, CHUNKS = 512, POOL_SIZE = CHUNKS * CHUNK_SIZE };

// It fills chunk 0.
struct chunk_pool {
    // A bit for each chunk. Whoever sets one acquires the chunk, and releases it by clearing it.
    _Alignas(CACHE_LINE) _Atomic uint64_t taken[CHUNKS / 64];

    // The rest is written by the client, and is released by the next change of a `head`.
    struct chunk_link {
        _Atomic uint32_t length; // of its records, or 0 while more may come; released after `next`
        _Atomic uint32_t next;
    } links[CHUNKS];

    struct shard_stream {
        _Alignas(CACHE_LINE) _Atomic uint64_t head; // as the ring's
        _Atomic uint32_t first_chunk;
    } streams[MOST_SHARDS];
};

static_assert(sizeof(struct chunk_pool) == 8256, "wire size");
static_assert((int)MAX_RECORD_SIZE <= CHUNK_SIZE, "any record fits in a chunk");

// Where the pool starts in the shared memory.
static inline uint64_t pool_offset(uint64_t ring_size)
{
    return RING_DATA_OFFSET + ring_size + RING_DATA_OFFSET;
}

static inline char *pool_chunk(struct chunk_pool *pool, uint32_t chunk)
{
    return (char *)pool + (size_t)chunk * CHUNK_SIZE;
}

// False if it was taken already.
static inline bool pool_take(struct chunk_pool *pool, uint32_t chunk)
{
    uint64_t bit = UINT64_C(1) << chunk % 64;
    return !(atomic_fetch_or_explicit(&pool->taken[chunk / 64], bit, memory_order_acquire) & bit);
}

static inline void pool_give_back(struct chunk_pool *pool, uint32_t chunk)
{
    atomic_fetch_and_explicit(&pool->taken[chunk / 64], ~(UINT64_C(1) << chunk % 64),
                              memory_order_release);
}

#include "client/stream/chunks.h"

#include "client/base/pages.h"
#include "common/shards.h"

static struct chunk_pool *pool;
static size_t mapped_size;
static uint16_t current[MOST_SHARDS]; // each shard's chunk, or 0

void chunks_offer(int memory, uint64_t offset)
{
    mapped_size = LARGEST_PAGE;
    pool = pages_share(NULL, mapped_size, memory, offset);
}

// A thread that forks meanwhile must not find the address of what is already gone.
static struct chunk_pool *forget_pool(void)
{
    struct chunk_pool *old = pool;

    pool = NULL;
    atomic_signal_fence(memory_order_seq_cst);
    memset(current, 0, sizeof current);
    return old;
}

bool chunks_open(void)
{
    if (!pool || mapped_size == POOL_SIZE)
        return pool;

    struct blocked_signals signals = system_block_signals();
    struct chunk_pool *start = forget_pool();
    struct chunk_pool *whole =
        pages_have_room(2 * (size_t)POOL_SIZE) ? pages_resize(start, mapped_size, POOL_SIZE) : NULL;
    if (whole) {
        pool_take(whole, 0);
        mapped_size = POOL_SIZE;
        atomic_signal_fence(memory_order_seq_cst);
        pool = whole;
    } else {
        pages_unmap(start, mapped_size);
    }
    system_unblock_signals(signals);
    return whole;
}

void chunks_close(void)
{
    pages_unmap(forget_pool(), mapped_size);
}

void chunks_disown(void)
{
    if (pool)
        pages_replace(pool, mapped_size);
}

void chunks_abandon(void)
{
    chunks_disown();
    forget_pool();
}

uint64_t chunks_unread(void)
{
    int count = -1;

    if (!pool || mapped_size != POOL_SIZE)
        return 0;
    for (size_t i = 0; i < CHUNKS / 64; i++)
        count += __builtin_popcountll(atomic_load_explicit(&pool->taken[i], memory_order_relaxed));
    for (size_t shard = 1; shard < MOST_SHARDS; shard++)
        count -= current[shard] != 0;
    return count > 0 ? (uint64_t)count * CHUNK_SIZE : 0;
}

uint64_t chunks_room(uint32_t shard, const struct writer *writer)
{
    return current[shard] ? (uint64_t)(pool_chunk(pool, current[shard] + 1U) - writer_place(writer))
                          : 0;
}

// The first that is free has most likely been used before, and so is resident.
static uint32_t take_chunk(void)
{
    for (uint32_t i = 0; i < CHUNKS / 64; i++)
        for (uint64_t free_ones = ~atomic_load_explicit(&pool->taken[i], memory_order_relaxed);
             free_ones; free_ones &= free_ones - 1) {
            uint32_t chunk = 64 * i + (uint32_t)__builtin_ctzll(free_ones);
            if (chunk && pool_take(pool, chunk))
                return chunk;
        }
    return 0;
}

static void link_chunk(uint32_t shard, struct writer *writer, uint32_t chunk)
{
    uint32_t old = current[shard];

    atomic_store_explicit(&pool->links[chunk].length, 0, memory_order_relaxed);
    if (old) {
        atomic_store_explicit(&pool->links[old].next, chunk, memory_order_relaxed);
        atomic_store_explicit(&pool->links[old].length,
                              (uint32_t)(writer_place(writer) - pool_chunk(pool, old)),
                              memory_order_release);
    } else {
        atomic_store_explicit(&pool->streams[shard].first_chunk, chunk, memory_order_relaxed);
    }
    current[shard] = (uint16_t)chunk;
    *writer = (struct writer){(uintptr_t)pool_chunk(pool, chunk) - writer->head, writer->head, 0,
                              &pool->streams[shard].head};
}

bool chunks_extend(uint32_t shard, struct writer *writer)
{
    if (!chunks_open())
        return false;

    struct blocked_signals signals = system_block_signals();
    uint32_t chunk = take_chunk();
    if (chunk)
        link_chunk(shard, writer, chunk);
    system_unblock_signals(signals);
    return chunk;
}

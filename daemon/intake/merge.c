#include "daemon/intake/merge.h"

#include <errno.h>

enum { READ_STEP = 64 << 10 }; // room in the ring is given back to the client this often

// A stream that has unread records.
struct source {
    uint32_t shard;
    uint64_t goal; // its head at the first reading
    const char *bytes;
    size_t size, starts_before;
};

// The times are apart from the rest, since they are searched for each run of records.
struct sources {
    struct source items[MOST_SHARDS];
    uint64_t times[MOST_SHARDS];
    uint32_t count, short_of_goal;
};

static uint64_t head_of(const struct merge *merge, const struct ring *ring, uint32_t shard)
{
    return atomic_load_explicit(shard ? &merge->pool->streams[shard].head : &ring->status->head,
                                memory_order_acquire);
}

static uint64_t tail_of(const struct merge *merge, const struct ring *ring, uint32_t shard)
{
    return shard ? merge->readers[shard].tail : ring->tail;
}

static bool enter_chunk(struct merge *merge, struct shard_reader *reader, uint32_t chunk)
{
    if (chunk == 0 || chunk >= CHUNKS)
        return false;
    reader->chunk = chunk;
    reader->offset = 0;
    merge->used_chunks[chunk / 64] |= UINT64_C(1) << chunk % 64;
    return true;
}

static uint32_t length_of(const struct chunk_pool *pool, uint32_t chunk)
{
    uint32_t length = atomic_load_explicit(&pool->links[chunk].length, memory_order_acquire);
    return length && length < CHUNK_SIZE ? length : CHUNK_SIZE;
}

// False if the pool makes no sense.
static bool peek_chunk(struct merge *merge, struct source *source)
{
    struct shard_reader *reader = &merge->readers[source->shard];
    struct chunk_pool *pool = merge->pool;

    if (!reader->chunk && !enter_chunk(merge, reader, pool->streams[source->shard].first_chunk))
        return false;
    if (reader->offset >= length_of(pool, reader->chunk)) {
        uint32_t old = reader->chunk;
        if (!enter_chunk(merge, reader, pool->links[old].next))
            return false;
        pool_give_back(pool, old);
    }

    uint64_t length = length_of(pool, reader->chunk);
    uint64_t left = length > reader->offset ? length - reader->offset : 0;
    source->bytes = pool_chunk(pool, reader->chunk) + reader->offset;
    source->size = source->starts_before =
        left < reader->head - reader->tail ? left : reader->head - reader->tail;
    return source->size >= sizeof(struct record_header);
}

// Looks at a source's next records, or drops it if it has none. False if it makes no sense.
static bool advance(struct merge *merge, const struct ring *ring, struct sources *sources,
                    uint32_t index)
{
    struct source *source = &sources->items[index];
    uint64_t head = source->shard ? merge->readers[source->shard].head : ring->head;

    if (tail_of(merge, ring, source->shard) == head) {
        sources->count--;
        *source = sources->items[sources->count];
        sources->times[index] = sources->times[sources->count];
        return true;
    }
    if (source->shard == 0) {
        source->bytes = ring_peek(ring, &source->size, &source->starts_before);
        if (source->starts_before > READ_STEP)
            source->starts_before = READ_STEP;
    } else if (!peek_chunk(merge, source)) {
        return false;
    }
    sources->times[index] = intake_time_of(source->bytes, source->size);
    return true;
}

static uint32_t count_shards(const struct merge *merge, const struct ring *ring)
{
    uint32_t count = atomic_load_explicit(&ring->status->shard_count, memory_order_acquire);
    return !merge->pool || count == 0 ? 1 : count < MOST_SHARDS ? count : MOST_SHARDS;
}

bool merge_shards_have_records(const struct merge *merge, const struct ring *ring)
{
    for (uint32_t shard = count_shards(merge, ring); shard-- > 1;)
        if (head_of(merge, ring, shard) != tail_of(merge, ring, shard))
            return true;
    return !merge->pool;
}

static bool gather(struct merge *merge, struct ring *ring, struct sources *sources)
{
    uint64_t goals[MOST_SHARDS];
    uint32_t first_count = count_shards(merge, ring);

    for (uint32_t shard = 0; shard < first_count; shard++)
        goals[shard] = head_of(merge, ring, shard);

    // The main stream comes last, so that it has all that the others' records must follow.
    sources->count = sources->short_of_goal = 0;
    for (uint32_t shard = count_shards(merge, ring); shard-- > 0;) {
        struct shard_reader *reader = &merge->readers[shard];
        uint64_t tail = tail_of(merge, ring, shard);
        uint64_t goal = shard < first_count ? goals[shard] : tail;
        if (shard)
            reader->head = head_of(merge, ring, shard);
        if (shard ? reader->head - tail > POOL_SIZE : !ring_refresh(ring))
            return false;
        sources->short_of_goal += goal > tail;
        sources->items[sources->count] = (struct source){shard, goal};
        if (!advance(merge, ring, sources, sources->count++))
            return false;
    }
    return true;
}

// Returns the source whose next record is the earliest, and sets the time of the runner-up's.
static uint32_t find_earliest(const struct sources *sources, uint64_t *until)
{
    uint64_t earliest = UINT64_MAX;
    uint32_t found = 0;

    *until = UINT64_MAX;
    for (uint32_t i = 0; i < sources->count; i++) {
        uint64_t time = sources->times[i];
        uint64_t later = time < earliest ? earliest : time;
        *until = later < *until ? later : *until;
        found = time < earliest ? i : found;
        earliest = time < earliest ? time : earliest;
    }
    return found;
}

static bool awaits_main(const struct source *source, const struct ring *ring)
{
    struct record_order order;

    if (source->shard == 0 || source->size < sizeof order ||
        source->bytes[offsetof(struct record_header, type)] != RECORD_ORDER)
        return false;
    memcpy(&order, source->bytes, sizeof order);
    return order.after > ring->tail;
}

// Returns the count if there is none.
static uint32_t find_main(const struct sources *sources)
{
    uint32_t index = 0;

    while (index < sources->count && sources->items[index].shard != 0)
        index++;
    return index;
}

int merge_read(struct merge *merge, struct ring *ring, struct intake *intake, uint64_t *bytes_read,
               struct error *error)
{
    struct sources sources;
    bool is_sound = gather(merge, ring, &sources);

    if (!merge->pool && ring->status->shard_count > 1)
        return MERGE_NEEDS_POOL;
    while (is_sound && sources.short_of_goal > 0 && sources.count > 0) {
        uint64_t until;
        uint32_t index = find_earliest(&sources, &until);
        if (awaits_main(&sources.items[index], ring)) {
            until = 0;
            if ((index = find_main(&sources)) == sources.count)
                return error_set(error, EPROTO, "it named a record that it has not sent");
        }

        const struct source *source = &sources.items[index];
        uint64_t tail = tail_of(merge, ring, source->shard);
        size_t starts_before = source->starts_before;
        size_t used;
        if (source->goal > tail && source->goal - tail < starts_before)
            starts_before = source->goal - tail;
        int result = intake_read_shard(intake, source->shard, source->bytes, source->size,
                                       starts_before, until, &used, error);
        if (source->shard) {
            merge->readers[source->shard].tail += used;
            merge->readers[source->shard].offset += (uint32_t)used;
        } else {
            ring_consume(ring, used);
        }
        *bytes_read += used;
        if (result < 0 || intake_is_paused(intake))
            return result < 0 ? result : 1;
        if (used == 0)
            return error_set(error, EPROTO, "it published part of a record");
        sources.short_of_goal -= tail < source->goal && tail + used >= source->goal;
        is_sound = advance(merge, ring, &sources, index);
    }
    return is_sound ? 0 : error_set(error, EPROTO, "it overwrote its ring");
}

uint64_t merge_unread(const struct merge *merge, const struct ring *ring)
{
    uint64_t unread = ring->head - ring->tail;

    for (uint32_t shard = 1; merge->pool && shard < MOST_SHARDS; shard++)
        unread += merge->readers[shard].head - merge->readers[shard].tail;
    return unread;
}

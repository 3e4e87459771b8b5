// The merge of a client's streams, from shared memory that is laid out here.
#include <errno.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/intake/merge.h"
#include "test/unit/unit.h"

enum { RING_SIZE = 1 << 16, SHARDS = 4, RECORDS_PER_CHUNK = 7, TURNS = 300, BLOCK = 100 };

static struct ring ring;
static struct merge merge;
static struct intake *intake;
static struct {
    uint32_t chunk, length, records;
} writers[SHARDS];
static uint32_t chunks_used;

static void begin_chunk(uint32_t shard)
{
    struct chunk_pool *pool = merge.pool;
    uint32_t last = writers[shard].chunk;

    ck_assert(pool_take(pool, ++chunks_used));
    if (last)
        pool->links[last] = (struct chunk_link){writers[shard].length, chunks_used};
    else
        pool->streams[shard].first_chunk = chunks_used;
    writers[shard].chunk = chunks_used;
    writers[shard].length = 0;
}

static void put(uint32_t shard, const void *record, uint32_t size)
{
    if (shard == 0) {
        memcpy(ring.data + ring.status->head, record, size);
        ring.status->head += size;
        return;
    }
    if (writers[shard].records++ % RECORDS_PER_CHUNK == 0)
        begin_chunk(shard);
    memcpy(pool_chunk(merge.pool, writers[shard].chunk) + writers[shard].length, record, size);
    writers[shard].length += size;
    merge.pool->streams[shard].head += size;
}

// The shards take turns to hold one block.
static void set_up(void)
{
    struct record_heap heap = {record_header_for(RECORD_HEAP, sizeof heap), 1, 1, "h"};

    ring = (struct ring){aligned_alloc(CACHE_LINE, RING_DATA_OFFSET),
                         memory_zeroed(ring_data_length(RING_SIZE), 1), RING_SIZE};
    merge = (struct merge){aligned_alloc(CACHE_LINE, POOL_SIZE)};
    memset(ring.status, 0, RING_DATA_OFFSET);
    memset(merge.pool, 0, POOL_SIZE);
    ring.status->shard_count = SHARDS;
    intake = intake_create(&(struct intake_options){0});

    put(0, &heap, sizeof heap);
    for (uint64_t turn = 0; turn < TURNS; turn++) {
        uint32_t shard = hash_pair(turn, 0) % SHARDS;
        struct record_sample sample = {record_header_for(RECORD_SAMPLE, sizeof sample), 0, BLOCK,
                                       2 * turn + 1, 1};
        struct record_free freed = {record_header_for(RECORD_FREE, sizeof freed), 0, 2 * turn + 2};
        put(shard, &sample, sizeof sample);
        put(shard, &freed, sizeof freed);
    }
}

static void tear_down(void)
{
    intake_destroy(intake);
    free(merge.pool);
    free(ring.data);
    free(ring.status);
}

static int read_all(void)
{
    uint64_t bytes = 0;
    struct error error;

    return merge_read(&merge, &ring, intake, &bytes, &error);
}

START_TEST(records_are_taken_in_the_order_of_their_times)
{
    struct update update;

    ck_assert(merge_has_records(&merge, &ring));
    ck_assert_int_eq(read_all(), 0);
    ck_assert(!merge_has_records(&merge, &ring));

    intake_take_update(intake, &update);
    ck_assert_double_eq(update.totals.items[0].totals.allocated.bytes, TURNS * BLOCK);
    ck_assert_double_eq(intake_find_heap(intake, 1)->gauge.live.bytes, 0);
    ck_assert_double_eq(peak_gauge_read(&intake_find_heap(intake, 1)->gauge).bytes, BLOCK);
    update_clear(&update);
}

START_TEST(each_chunk_but_a_streams_last_is_given_back)
{
    int taken = 0;

    ck_assert_int_eq(read_all(), 0);
    for (int i = 0; i < CHUNKS / 64; i++)
        taken += __builtin_popcountll(merge.pool->taken[i]);
    ck_assert_int_eq(taken, SHARDS - 1);
}

START_TEST(a_pool_that_has_been_overwritten_is_refused)
{
    struct chunk_pool *pool = merge.pool;
    struct chunk_link *link = &pool->links[pool->streams[1].first_chunk];
    _Atomic uint32_t *const places[] = {&pool->streams[1].first_chunk, &link->next, &link->length};
    const uint32_t values[] = {CHUNKS, CHUNK_SIZE + 8, UINT32_MAX};

    if (_i < 9)
        *places[_i / 3] = values[_i % 3];
    else
        pool->streams[1].head = _i == 9 ? UINT64_MAX : pool->streams[1].head - 8;
    ck_assert_int_eq(read_all(), -EPROTO);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, records_are_taken_in_the_order_of_their_times);
    tcase_add_test(tests, each_chunk_but_a_streams_last_is_given_back);
    tcase_add_loop_test(tests, a_pool_that_has_been_overwritten_is_refused, 0, 11);
}

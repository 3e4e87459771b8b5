#include <pthread.h>
#include <sched.h>

#include "common/ring.h"
#include "test/unit/model.h"

enum {
    RING_SIZE = 65536,
    SIZES = MAX_RECORD_SIZE / RECORD_ALIGNMENT,
    RECORDS = 4 * SIZES,
};

static struct ring_status status;
static char data[RING_SIZE + MAX_RECORD_SIZE];

// Both sides start here, so that their positions overflow on the way.
static const uint64_t START = UINT64_MAX - 10 * (uint64_t)RING_SIZE + 1;

static struct ring view(void)
{
    return (struct ring){&status, data, RING_SIZE, START, START};
}

static void empty_ring(void)
{
    atomic_store(&status.head, START);
    atomic_store(&status.tail, START);
}

// Every other record is small. The rest go through every size, since 1021 is prime.
static size_t make_record(uint64_t number, uint64_t words[SIZES])
{
    size_t count = 1 + (number % 2 ? number % 7 : number / 2 * 1021 % SIZES);

    words[0] = count * RECORD_ALIGNMENT;
    for (size_t i = 1; i < count; i++)
        words[i] = number << 32 | i;
    return words[0];
}

static void *produce(void *argument)
{
    struct ring ring = view();
    uint64_t words[SIZES];

    for (uint64_t number = 0; number < RECORDS; number++) {
        size_t size = make_record(number, words);
        while (!ring_fits(&ring, size, RING_SIZE))
            sched_yield();
        ring_write(&ring, words, size);
    }
    return argument;
}

START_TEST(records_of_every_size_arrive_whole_and_in_order)
{
    struct ring ring = view();
    uint64_t words[SIZES];
    pthread_t producer;
    int run_on = 0;

    empty_ring();
    ck_assert_int_eq(pthread_create(&producer, NULL, produce, NULL), 0);
    for (uint64_t number = 0; number < RECORDS;) {
        size_t size, starts_before, used = 0;
        expect(ring_refresh(&ring));
        const char *bytes = ring_peek(&ring, &size, &starts_before);
        while (used < starts_before) {
            size_t expected = make_record(number++, words);
            expect(used + expected <= size && memcmp(bytes + used, words, expected) == 0);
            used += expected;
        }
        run_on += used > starts_before;
        ring_consume(&ring, used);
        if (used == 0)
            sched_yield();
    }

    pthread_join(producer, NULL);
    ck_assert_uint_eq(atomic_load(&status.head), ring.tail);
    ck_assert_int_gt(run_on, 100);
}

START_TEST(a_full_ring_has_room_for_just_what_was_consumed)
{
    struct ring producer = view();
    struct ring consumer = view();
    uint64_t record[2] = {0};
    int written = 0;

    empty_ring();
    for (; ring_fits(&producer, sizeof record, RING_SIZE); written++)
        ring_write(&producer, record, sizeof record);
    ck_assert_int_eq(written, RING_SIZE / sizeof record);

    ck_assert(ring_refresh(&consumer));
    ring_consume(&consumer, 32);
    ck_assert(ring_fits(&producer, 32, RING_SIZE));
    ck_assert(!ring_fits(&producer, 40, RING_SIZE));
}

START_TEST(a_head_that_is_behind_too_far_ahead_or_unaligned_is_refused)
{
    struct ring ring = view();
    uint64_t heads[] = {START - 8, START + RING_SIZE + 8, START + 4};

    atomic_store(&status.head, heads[_i]);
    ck_assert(!ring_refresh(&ring));
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, records_of_every_size_arrive_whole_and_in_order);
    tcase_add_test(tests, a_full_ring_has_room_for_just_what_was_consumed);
    tcase_add_loop_test(tests, a_head_that_is_behind_too_far_ahead_or_unaligned_is_refused, 0, 3);
}

#include "client/base/thread.h"
#include "test/unit/client/mock_program.h"

START_TEST(with_no_session_nothing_is_a_sample)
{
    ck_assert(!recorder_judge(FIRST, 1 << 30).is_sampled);
    ck_assert(!recorder_judge_malloc(1 << 30).is_sampled);
    ck_assert(!recorder_judge_weighted(FIRST).is_sampled);
}

// A block of 64 bytes is sampled with chance 1 - exp(-1/64): 1,550 of 100,000, give or take 39.
START_TEST(blocks_are_sampled_at_the_rate_of_their_heap)
{
    unsigned sampled[SECOND + 1] = {0};

    join("first", 4096);
    for (int i = 0; i < 100000; i++)
        for (uint32_t heap = FIRST; heap <= SECOND; heap++)
            sampled[heap] += recorder_judge(heap, 64).is_sampled;
    ck_assert_double_eq_tol(sampled[FIRST], 1550, 4 * 39);
    ck_assert_uint_eq(sampled[SECOND], 0);
}

START_TEST(a_sample_follows_the_frames_that_it_names_and_keeps_to_the_depth)
{
    mock.config.max_depth = 2;
    join("first", 1);
    allocate(FIRST, 16, 100);
    ck_assert(mock_daemon_read(RECORD_MODULE) && mock_daemon_read(RECORD_FRAME));

    struct record_sample sample = NEXT(record_sample, RECORD_SAMPLE);
    ck_assert_uint_eq(sample.size, 100);
    ck_assert_uint_eq(sample.depth, 2);
    ck_assert_uint_eq(sample.header.flags, SAMPLE_TOO_DEEP | SAMPLE_ADDRESSED);
}

START_TEST(a_verdict_from_one_session_is_not_recorded_in_the_next)
{
    join("first", 1);
    struct verdict verdicts[] = {recorder_judge(FIRST, 100), recorder_judge_weighted(FIRST)};
    join("second", 1);

    for (int i = 0; i < 2; i++) {
        ck_assert(verdicts[i].is_sampled);
        record(FIRST, 16, 100, verdicts[i]);
    }
    ck_assert_uint_eq(mock_daemon_count(RECORD_SAMPLE), 0);
    ck_assert_uint_eq(mock.ring.status->losses[FIRST].samples, 0);
}

START_TEST(every_sample_is_sent_or_counted_as_lost_with_its_weight)
{
    enum { BLOCKS = 5000 };

    join("first", 1);
    for (uint64_t id = 0; id < BLOCKS; id++)
        record(FIRST, id, 300, recorder_judge_weighted(FIRST));

    uint64_t lost = BLOCKS - mock_daemon_count(RECORD_SAMPLE);
    ck_assert_uint_gt(lost, 0);
    ck_assert_uint_eq(mock.ring.status->losses[FIRST].samples, lost);
    ck_assert_uint_eq(mock.ring.status->losses[FIRST].bytes, lost * 300);
}

START_TEST(a_suspended_thread_takes_no_samples)
{
    join("first", 1);
    this_thread.suspensions++;
    ck_assert(!recorder_judge(FIRST, 100).is_sampled);
    this_thread.suspensions--;
    ck_assert(recorder_judge(FIRST, 100).is_sampled);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, start_program, NULL);
    tcase_add_test(tests, with_no_session_nothing_is_a_sample);
    tcase_add_test(tests, blocks_are_sampled_at_the_rate_of_their_heap);
    tcase_add_test(tests, a_sample_follows_the_frames_that_it_names_and_keeps_to_the_depth);
    tcase_add_test(tests, a_verdict_from_one_session_is_not_recorded_in_the_next);
    tcase_add_test(tests, every_sample_is_sent_or_counted_as_lost_with_its_weight);
    tcase_add_test(tests, a_suspended_thread_takes_no_samples);
}

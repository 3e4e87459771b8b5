#include <errno.h>

#include "client/stream/channel.h"
#include "test/unit/client/mock_daemon.h"
#include "test/unit/unit.h"

static const struct record_sample SAMPLE = {{sizeof SAMPLE, RECORD_SAMPLE}};
static const struct record_free FREE = {{sizeof FREE, RECORD_FREE}};
static const uint64_t SECOND = MILLISECONDS(1000);

static struct writer writer;
static struct channel channel = {.writer = &writer};

static int open_channel(bool may_wait)
{
    struct session_config config;

    mock.config.may_wait = may_wait;
    mock_daemon_start();
    return channel_open(&channel, mock.socket, 0, SECOND, &config, NULL);
}

static unsigned send_until_refused(const struct record_header *record)
{
    unsigned sent = 0;

    while (channel_send(&channel, record))
        sent++;
    return sent;
}

static void check_after(uint64_t nanoseconds)
{
    mock.now += nanoseconds;
    channel_check(&channel, mock.now, false);
}

START_TEST(a_config_that_makes_no_sense_is_refused)
{
    mock.config.max_depth = MAX_DEPTH + 1;
    ck_assert_int_eq(open_channel(false), -EPROTO);
}

START_TEST(samples_leave_an_eighth_of_the_ring_to_frees)
{
    ck_assert_int_eq(open_channel(false), 0);
    uint64_t start = mock.now;

    ck_assert_uint_eq(send_until_refused(&SAMPLE.header) * sizeof SAMPLE, MOCK_RING_SIZE / 8 * 7);
    ck_assert_uint_eq(send_until_refused(&FREE.header) * sizeof FREE, MOCK_RING_SIZE / 8);
    ck_assert_uint_eq(mock.now, start);
}

START_TEST(the_interval_widens_past_half_full_and_narrows_each_quiet_quarter_second)
{
    ck_assert_int_eq(open_channel(false), 0);
    for (size_t i = 0; i < MOCK_RING_SIZE / 2 / sizeof SAMPLE; i++)
        channel_send(&channel, &SAMPLE.header);
    ck_assert_uint_eq(channel_widening(), 0);
    for (size_t i = 0; i < MOCK_RING_SIZE / 8 / sizeof SAMPLE; i++)
        channel_send(&channel, &SAMPLE.header);
    ck_assert_uint_eq(channel_widening(), 4);

    check_after(SECOND);
    ck_assert_uint_eq(channel_widening(), 4);
    mock_daemon_count(RECORD_SAMPLE);
    check_after(SECOND / 2);
    ck_assert_uint_eq(channel_widening(), 2);
    ck_assert(mock.ring.status->is_strained);

    mock.ring.status->least_widening = 1;
    check_after(SECOND);
    ck_assert_uint_eq(channel_widening(), 1);
    ck_assert(!mock.ring.status->is_strained);
}

START_TEST(a_program_that_may_wait_does_so_once_for_four_seconds)
{
    ck_assert_int_eq(open_channel(true), 0);
    uint64_t start = mock.now;

    send_until_refused(&SAMPLE.header);
    uint64_t end = mock.now;
    ck_assert(end - start >= 4 * SECOND && end - start < 4 * SECOND + LONGEST_STEP);
    ck_assert(!channel_send(&channel, &SAMPLE.header));
    ck_assert_uint_eq(mock.now, end);
}

static unsigned samples_read;

static void catch_up(void)
{
    samples_read += mock_daemon_count(RECORD_SAMPLE);
}

START_TEST(a_program_that_may_wait_loses_nothing_to_a_slow_daemon)
{
    ck_assert_int_eq(open_channel(true), 0);
    mock.on_sleep = catch_up;
    for (int i = 0; i < 10000; i++)
        channel_send(&channel, &SAMPLE.header);
    catch_up();
    ck_assert_uint_eq(samples_read, 10000);
    ck_assert_uint_eq(channel_widening(), 0);
}

START_TEST(the_daemon_is_given_up_after_ten_silent_seconds_but_not_after_one_long_stop)
{
    ck_assert_int_eq(open_channel(false), 0);
    check_after(3600 * SECOND);
    mock.ring.status->heartbeat++;
    for (int i = 0; i < 10; i++)
        check_after(SECOND);
    ck_assert(!channel.is_broken);

    check_after(SECOND);
    ck_assert(channel.is_broken);
    ck_assert_uint_eq(mock.ring.status->departure, DEPARTURE_DAEMON_SILENT);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_config_that_makes_no_sense_is_refused);
    tcase_add_test(tests, samples_leave_an_eighth_of_the_ring_to_frees);
    tcase_add_test(tests, the_interval_widens_past_half_full_and_narrows_each_quiet_quarter_second);
    tcase_add_test(tests, a_program_that_may_wait_does_so_once_for_four_seconds);
    tcase_add_test(tests, a_program_that_may_wait_loses_nothing_to_a_slow_daemon);
    tcase_add_test(tests,
                   the_daemon_is_given_up_after_ten_silent_seconds_but_not_after_one_long_stop);
}

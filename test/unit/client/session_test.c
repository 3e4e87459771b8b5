#include "client/session/blocks.h"
#include "client/session/presence.h"
#include "test/unit/client/mock_program.h"

static uint32_t allocate_slot(uint32_t heap, uint64_t id, uint64_t size)
{
    allocate(heap, id, size);
    return NEXT(record_sample, RECORD_SAMPLE).slot;
}

static uint32_t next_freed(void)
{
    return NEXT(record_free, RECORD_FREE).slot;
}

START_TEST(a_session_hears_of_every_heap_and_turns_on_those_that_it_names)
{
    join("second", 4096);
    ck_assert_uint_eq(NEXT(record_heap, RECORD_HEAP).interval, 0);
    ck_assert_uint_eq(NEXT(record_heap, RECORD_HEAP).interval, 4096);
    ck_assert_uint_eq(heaps_interval(FIRST), 0);
    ck_assert_uint_eq(heaps_interval(SECOND), 4096);

    mock_daemon_end_session();
    session_refresh();
    ck_assert_uint_eq(heaps_interval(SECOND), 0);
}

START_TEST(records_carry_the_time_since_the_session_was_joined)
{
    join("first", 1);
    mock.now += 700;
    allocate(FIRST, 16, 100);
    mock.now += 50;
    blocks_free(FIRST, 16);
    ck_assert_uint_eq(NEXT(record_sample, RECORD_SAMPLE).time, 700);
    ck_assert_uint_eq(NEXT(record_free, RECORD_FREE).time, 750);
}

START_TEST(an_id_that_is_reported_again_frees_its_first_block)
{
    join("first", 1);
    uint32_t slot = allocate_slot(FIRST, 16, 100);
    allocate(FIRST, 16, 200);
    ck_assert_uint_eq(next_freed(), slot);
    ck_assert_uint_eq(NEXT(record_sample, RECORD_SAMPLE).size, 200);
}

START_TEST(a_detached_block_can_come_back_but_not_into_a_later_session)
{
    join("first", 1);
    uint32_t slot = allocate_slot(FIRST, 16, 100);
    blocks_settle(FIRST, blocks_detach(FIRST, 16), false);
    ck_assert_uint_eq(mock_daemon_count(RECORD_FREE), 0);

    struct detached block = blocks_detach(FIRST, 16);
    ck_assert_uint_eq(block.slot, slot);
    join("first", 1);
    ck_assert_uint_eq(allocate_slot(FIRST, 32, 100), slot);
    blocks_settle(FIRST, block, true);
    ck_assert_uint_eq(mock_daemon_count(RECORD_FREE), 0);
}

START_TEST(a_moved_block_keeps_its_slot_and_a_range_frees_only_its_own)
{
    join("*", 1);
    uint32_t moved = allocate_slot(FIRST, 16, 1);
    uint32_t replaced = allocate_slot(FIRST, 48, 1);
    allocate_slot(FIRST, 65, 1);
    allocate_slot(SECOND, 48, 1);

    blocks_move(FIRST, 16, 48);
    ck_assert_uint_eq(next_freed(), replaced);
    blocks_free_range(FIRST, 48, 64);
    ck_assert_uint_eq(next_freed(), moved);
    ck_assert_uint_eq(mock_daemon_count(RECORD_FREE), 0);
}

START_TEST(a_mapping_that_loses_its_middle_becomes_two)
{
    join("mmap", 1);
    allocate_slot(HEAP_MMAP, 0x10000, 0x5000);
    blocks_unmap(0x11000, 0x1000);

    struct record_trim trim = NEXT(record_trim, RECORD_TRIM);
    ck_assert_uint_eq(trim.size, 0x1000);
    ck_assert_uint_eq(trim.second_size, 0x3000);
    ck_assert(!blocks_is_mapped(0x11fff) && blocks_is_mapped(0x12000));
}

START_TEST(frees_that_find_no_room_count_as_lost_until_they_are_sent)
{
    enum { FITTING = MOCK_RING_SIZE / sizeof(struct record_free), WAITING = 10 };

    join("first", 1);
    for (uint64_t id = 0; id < FITTING + WAITING; id++)
        allocate_slot(FIRST, id, 1);
    blocks_free_range(FIRST, 0, UINT64_MAX);
    ck_assert_uint_eq(mock.ring.status->losses[FIRST].frees, WAITING);
    ck_assert_uint_eq(mock_daemon_count(RECORD_FREE), FITTING);

    session_check_daemon();
    ck_assert_uint_eq(mock_daemon_count(RECORD_FREE), WAITING);
    ck_assert_uint_eq(mock.ring.status->losses[FIRST].frees, 0);
}

START_TEST(a_process_whose_daemon_is_silent_goes_idle_and_can_be_invited_again)
{
    join("first", 1);
    for (int i = 0; i < 10; i++, mock.now += MILLISECONDS(1000))
        session_check_daemon();
    ck_assert_uint_eq(heaps_interval(FIRST), 0);
    ck_assert_uint_eq(presence_page.shared.session_id.daemon_pid, 0);

    join("first", 64);
    ck_assert_uint_eq(heaps_interval(FIRST), 64);
}

START_TEST(a_finding_goes_only_to_a_session_that_profiles_its_heap)
{
    struct record_header finding = record_header_for(RECORD_FINDING, sizeof finding);
    uint64_t padded = 0;

    memcpy(&padded, &finding, sizeof finding);
    join("first", 1);
    ck_assert(session_send(FIRST, (void *)&padded) && !session_send(SECOND, (void *)&padded));
    ck_assert_uint_eq(mock_daemon_count(RECORD_FINDING), 1);
    ck_assert_uint_eq(mock.ring.status->lost_messages, 0);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, start_program, NULL);
    tcase_add_test(tests, a_session_hears_of_every_heap_and_turns_on_those_that_it_names);
    tcase_add_test(tests, records_carry_the_time_since_the_session_was_joined);
    tcase_add_test(tests, an_id_that_is_reported_again_frees_its_first_block);
    tcase_add_test(tests, a_detached_block_can_come_back_but_not_into_a_later_session);
    tcase_add_test(tests, a_moved_block_keeps_its_slot_and_a_range_frees_only_its_own);
    tcase_add_test(tests, a_mapping_that_loses_its_middle_becomes_two);
    tcase_add_test(tests, frees_that_find_no_room_count_as_lost_until_they_are_sent);
    tcase_add_test(tests, a_process_whose_daemon_is_silent_goes_idle_and_can_be_invited_again);
    tcase_add_test(tests, a_finding_goes_only_to_a_session_that_profiles_its_heap);
}

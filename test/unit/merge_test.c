#include "daemon/profile/merge.h"

#include "daemon/base/units.h"
#include "test/unit/sample_profile.h"
#include "test/unit/unit.h"

// Two samples. Each lasts 2 s, has snapshots at 1 s and 2 s, and has two processes and three sites.
static struct merge_input inputs[2];
static struct profile *merged;

static struct profile *prepare(const char *second_host, uint64_t delay)
{
    inputs[0] = (struct merge_input){"first", sample_profile()};
    inputs[1] = (struct merge_input){"second", sample_profile()};
    inputs[1].profile->host = profile_string(inputs[1].profile, second_host);
    inputs[1].profile->start_time += delay;
    return inputs[1].profile;
}

static void merge(void)
{
    struct error error;

    ck_assert_int_eq(profile_merge(inputs, 2, &merged, &error), 0);
    assert_profile_is_sound(merged);
}

static void release(void)
{
    profile_destroy(inputs[0].profile);
    profile_destroy(inputs[1].profile);
    profile_destroy(merged);
}

static const char *innermost_name(uint32_t site)
{
    uint32_t location = merged->nodes.items[merged->sites.items[site].node].location;
    const struct profile_location *place = &merged->locations.items[location];

    return place->line_count ? profile_text(merged, merged->lines.items[place->first_line].function)
                             : "";
}

START_TEST(equal_pids_stay_apart_and_are_named_by_host)
{
    prepare("depot", 0);
    merge();
    ck_assert_uint_eq(merged->processes.count, 4);
    ck_assert_uint_eq(merged->processes.items[2].pid, merged->processes.items[0].pid);
    ck_assert_str_eq(profile_text(merged, merged->processes.items[0].name), "shop@till");
    ck_assert_str_eq(profile_text(merged, merged->processes.items[2].name), "shop@depot");
    ck_assert_uint_eq(merged->sites.items[3].node, merged->sites.items[0].node);
    ck_assert_uint_eq(merged->notes.items[2].process, 3);
}

START_TEST(lookalikes_of_one_host_are_named_by_file)
{
    prepare("till", 1);
    merge();
    ck_assert_str_eq(profile_text(merged, merged->processes.items[0].name), "shop");
    ck_assert_str_eq(profile_text(merged, merged->processes.items[2].name), "shop@second");
}

START_TEST(snapshots_line_up_on_the_wall_clock)
{
    static const uint64_t milliseconds[] = {1000, 1500, 2000, 2500};
    static const size_t running[] = {1, 2, 2, 1};

    prepare("depot", SECOND / 2);
    merge();
    ck_assert_uint_eq(merged->duration, 2500 * MILLISECOND);
    ck_assert_uint_eq(merged->heaps.items[2].peak_time, SECOND / 2 + 900);
    ck_assert_uint_eq(merged->snapshots.count, 4);
    for (size_t i = 0; i < 4; i++) {
        const struct profile_snapshot *snapshot = &merged->snapshots.items[i];
        ck_assert_uint_eq(snapshot->time, milliseconds[i] * MILLISECOND);
        ck_assert_uint_eq(snapshot->rss.count, running[i]);
        ck_assert_uint_eq(snapshot->changes.items[0].site, i % 2 * 3);
    }
}

START_TEST(runs_that_follow_each_other_get_no_timeline)
{
    prepare("till", 3 * SECOND);
    merge();
    ck_assert_uint_eq(merged->snapshots.count, 0);
    ck_assert_double_eq(merged->sites.items[4].totals->live.bytes, 400);
}

START_TEST(two_builds_at_one_path_keep_their_own_names)
{
    struct profile *second = prepare("depot", 0);

    profile_set_lines(second, 2, &(struct profile_line){profile_string(second, "rebuilt")}, 1);
    merge();
    ck_assert_str_eq(innermost_name(1), "");
    ck_assert_str_eq(innermost_name(4), "rebuilt");
}

START_TEST(one_build_borrows_names_from_the_input_that_has_them)
{
    prepare("depot", 0);
    profile_set_lines(inputs[0].profile, 1, NULL, 0);
    merge();
    ck_assert_str_eq(innermost_name(0), "grow");
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, release);
    tcase_add_test(tests, equal_pids_stay_apart_and_are_named_by_host);
    tcase_add_test(tests, lookalikes_of_one_host_are_named_by_file);
    tcase_add_test(tests, snapshots_line_up_on_the_wall_clock);
    tcase_add_test(tests, runs_that_follow_each_other_get_no_timeline);
    tcase_add_test(tests, two_builds_at_one_path_keep_their_own_names);
    tcase_add_test(tests, one_build_borrows_names_from_the_input_that_has_them);
}

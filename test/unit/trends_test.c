// Leak suspects and the error of a change, on seeded simulations of sampled heaps.
#include <math.h>
#include <stdlib.h>

#include "daemon/analysis/verdicts/diff.h"
#include "daemon/analysis/verdicts/trends.h"
#include "daemon/base/units.h"
#include "daemon/profile/history.h"
#include "test/unit/unit.h"

enum { STEPS = 100, BLOCK = 1024, SITES = 1000 };

static const uint64_t INTERVALS[] = {1, 4096};

// What each site does in one step: how many blocks it allocates, and each one's chance of being
// freed.
struct habit {
    double births, death_chance;
};

typedef struct habit habit_at(int step);

static struct profile *profile;
static struct query query;
static struct selection selection;
static struct trends trends;

static void set_up(void)
{
    srand48(1);
    profile = profile_create();
    array_push(&profile->processes)->pid = 1;
    array_push(&profile->heaps)->name = profile_string(profile, "h");
}

static void tear_down(void)
{
    trends_free(&trends);
    selection_free(&selection);
    profile_destroy(profile);
}

static uint32_t call(uint32_t caller, const char *function)
{
    struct profile_line line = {profile_string(profile, function)};
    return profile_node(profile, caller, profile_named_location(profile, &line, 1));
}

// Each site has a stack of its own. They end in `innermost`, if there is one.
static void add_sites(int count, const char *innermost)
{
    for (int i = 0; i < count; i++) {
        uint32_t node = call(0, units_count(i).text);
        profile_site(profile, &(struct profile_site){0, innermost ? call(node, innermost) : node});
    }
}

static int poisson(double mean)
{
    int count = 0;
    double product = drand48();

    for (; product > exp(-mean); count++)
        product *= drand48();
    return count;
}

static void step_site(uint32_t site, struct habit habit, const struct tally *sample)
{
    struct site_totals totals = *profile->sites.items[site].totals;

    for (uint64_t i = habit.death_chance > 0 ? totals.live.samples : 0; i > 0; i--)
        if (drand48() < habit.death_chance)
            tally_remove(&totals.live, sample);
    for (int i = poisson(habit.births / sample->blocks); i > 0; i--) {
        tally_add(&totals.live, sample);
        tally_add(&totals.allocated, sample);
    }
    profile_set_totals(profile, site, &totals);
}

static size_t count_suspects(void)
{
    struct error error;

    ck_assert_int_eq(selection_make(&selection, profile, &query, &error), 0);
    trends_make(&trends, &selection, &selection.heaps.items[0], CHURN_CALLERS);
    return trends.suspects.count;
}

static void end_step(uint64_t length)
{
    profile->duration += length;
    history_take(profile, profile->duration, 0);
}

static void simulate(habit_at *habit, uint64_t interval, uint64_t step_length)
{
    struct tally sample = tally_of_sample(BLOCK, interval);

    profile->heaps.items[0].interval = interval;
    for (int step = 0; step < STEPS; step++) {
        for (uint32_t site = 0; site < profile->sites.count; site++)
            step_site(site, habit(step), &sample);
        end_step(step_length);
    }
}

static struct habit leak(int step)
{
    (void)step;
    return (struct habit){5, 0};
}

static struct habit trickle(int step)
{
    (void)step;
    return (struct habit){0.02, 0};
}

// These reach their steady state in the first step.
static struct habit long_queue(int step)
{
    return (struct habit){step ? 2 : 100, 0.02};
}

static struct habit short_queue(int step)
{
    return (struct habit){step ? 0.01 : 0.2, 0.05};
}

static struct habit cache(int step)
{
    return (struct habit){step < 70 ? 5 : 0, 0};
}

static struct habit start_up(int step)
{
    return (struct habit){step < 15 ? 30 : 0, 0};
}

static struct habit sawtooth(int step)
{
    return (struct habit){5, step % 25 == 0};
}

static habit_at *const INNOCENT[] = {long_queue, short_queue, cache, start_up, sawtooth};

START_TEST(nearly_every_leak_is_found_at_its_rate)
{
    double sum = 0;

    add_sites(SITES, NULL);
    simulate(leak, INTERVALS[_i], SECOND);
    ck_assert_uint_ge(count_suspects(), SITES * 95 / 100);

    array_for_each (suspect, &trends.suspects) {
        ck_assert(suspect == trends.suspects.items || suspect[-1].rate >= suspect->rate);
        sum += suspect->rate;
    }
    ck_assert_double_eq_tol(sum / (double)trends.suspects.count, 5 * BLOCK, 0.02 * 5 * BLOCK);
}

START_TEST(a_thousand_sites_that_do_not_leak_give_no_suspect)
{
    add_sites(SITES, _i & 2 ? "allocate" : NULL);
    simulate(INNOCENT[_i / 4], INTERVALS[_i & 1], SECOND);
    ck_assert_uint_eq(count_suspects(), 0);
    ck_assert_int_eq(trends.growth_basis, TREND_KNOWN);
}

START_TEST(a_leak_spread_over_many_stacks_is_one_suspect)
{
    add_sites(SITES, "allocate");
    simulate(trickle, INTERVALS[_i], SECOND);
    ck_assert_uint_eq(count_suspects(), 1);
    ck_assert_uint_gt(trends.suspects.items[0].stacks, SITES / 4);
    ck_assert_double_eq_tol(trends.suspects.items[0].rate, 20 * BLOCK, 0.25 * 20 * BLOCK);
}

// A stack's lowest point in a period is the higher, the fewer snapshots that has. The last has one.
START_TEST(busy_stacks_of_one_line_whose_sum_is_level_are_no_suspect)
{
    struct tally sample = tally_of_sample(BLOCK, 1);

    add_sites(SITES, "allocate");
    profile->heaps.items[0].interval = 1;
    while (profile->duration < 10 * SECOND) {
        for (uint32_t site = 0; site < SITES; site++)
            step_site(site, (struct habit){3, 1}, &sample);
        end_step((uint64_t)(SECOND / 100 * exp(0.4 * (double)profile->duration / SECOND)));
    }
    ck_assert_uint_eq(count_suspects(), 0);
}

START_TEST(an_array_that_keeps_doubling_is_a_suspect_and_one_that_stops_is_not)
{
    add_sites(2, NULL);
    for (int step = 0; step < STEPS; step++) {
        for (uint32_t site = 0; site < 2; site++) {
            int items = 1 + (site == 1 && step > 40 ? 40 : step) * 4 / 5;
            struct site_totals totals = {.live = tally_of_sample(BLOCK << ilogb(items), 1)};
            totals.allocated = totals.live;
            profile_set_totals(profile, site, &totals);
        }
        end_step(SECOND);
    }
    ck_assert_uint_eq(count_suspects(), 1);
    ck_assert_uint_eq(trends.suspects.items[0].site, 0);
}

START_TEST(blocks_that_move_to_another_tag_are_not_growth)
{
    uint32_t node = call(0, "f");
    struct tally block = tally_of_sample(BLOCK, 1);
    struct site_totals sites[2] = {0};

    profile_site(profile, &(struct profile_site){0, node});
    profile_site(profile, &(struct profile_site){0, node, .tag = profile_string(profile, "old")});
    for (int i = 0; i < 10 * STEPS; i++)
        tally_add(&sites[0].live, &block);

    for (int i = 0; i < 10 * STEPS; i++) {
        tally_remove(&sites[0].live, &block);
        tally_add(&sites[1].live, &block);
        for (uint32_t site = 0; site < 2; site++) {
            sites[site].allocated = sites[site].live;
            profile_set_totals(profile, site, &sites[site]);
        }
        if (i % 10 == 0)
            end_step(SECOND);
    }
    ck_assert_uint_eq(count_suspects(), 0);
}

START_TEST(a_run_of_one_second_is_too_short_to_tell)
{
    add_sites(1, NULL);
    simulate(leak, 1, SECOND / STEPS);
    ck_assert_uint_eq(count_suspects(), 0);
    ck_assert_int_eq(trends.growth_basis, TREND_TOO_SHORT);
}

START_TEST(blocks_that_live_through_both_moments_add_no_error_to_a_diff)
{
    struct query early = {.moment = MOMENT_SNAPSHOT, .snapshot = 89};
    struct selection before;
    struct diff diff = {_i ? &selection : &before, _i ? &before : &selection, "a", "b"};
    struct error error;

    add_sites(1, NULL);
    simulate(leak, 4096, SECOND);
    count_suspects();
    ck_assert_int_eq(selection_make(&before, profile, &early, &error), 0);
    diff_make(&diff);

    const struct change *change = &diff.heaps.items[0].nodes.items[0].total;
    struct tally sample = tally_of_sample(BLOCK, 4096);
    double born = fabs(change_amount(change)) / sample.bytes;
    ck_assert_double_gt(born, 0);
    ck_assert_double_eq_tol(change->variance, born * sample.bytes_variance, 1);

    diff_free(&diff);
    selection_free(&before);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, nearly_every_leak_is_found_at_its_rate, 0, 2);
    tcase_add_loop_test(tests, a_thousand_sites_that_do_not_leak_give_no_suspect, 0, 4 * 5);
    tcase_add_loop_test(tests, a_leak_spread_over_many_stacks_is_one_suspect, 0, 2);
    tcase_add_test(tests, busy_stacks_of_one_line_whose_sum_is_level_are_no_suspect);
    tcase_add_test(tests, an_array_that_keeps_doubling_is_a_suspect_and_one_that_stops_is_not);
    tcase_add_test(tests, blocks_that_move_to_another_tag_are_not_growth);
    tcase_add_test(tests, a_run_of_one_second_is_too_short_to_tell);
    tcase_add_loop_test(tests, blocks_that_live_through_both_moments_add_no_error_to_a_diff, 0, 2);
}

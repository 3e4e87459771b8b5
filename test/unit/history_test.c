#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/profile/history.h"
#include "test/unit/model.h"

enum { SECOND = 1000000000 };

static const struct run {
    uint32_t sites, snapshots, changes_each, named_percent;
} RUNS[] = {{50, 2000, 5, 0}, {200, 2000, 3, 40}, {30000, 70, 60000, 30}};

// Snapshot n is at second n + 1. A site's state is the number of the step that last changed it.
static struct profile *profile;
static uint32_t *states; // of every site, at every snapshot that was ever taken

static void take_snapshot(const struct run *run, uint32_t number, bool is_named)
{
    uint32_t *state = &states[number * run->sites];

    if (number > 0)
        memcpy(state, state - run->sites, run->sites * sizeof *state);
    for (uint32_t i = 0; i < run->changes_each && number % 10 != 9; i++) {
        uint32_t site = random_below(run->sites);
        state[site] = number * run->changes_each + i + 1;
        profile_set_totals(
            profile, site,
            &(struct site_totals){.allocated.bytes = 2.0 * state[site], .live.bytes = state[site]});
    }

    uint64_t time = (uint64_t)(number + 1) * SECOND;
    uint32_t name = is_named ? profile_string(profile, "mark") : 0;
    array_push(&history_take(profile, time, name)->rss)->bytes = number;
    history_thin(profile);
    expect(profile->snapshots.items[profile->snapshots.count - 1].time == time);
}

static size_t count_named(void)
{
    size_t named = 0;

    array_for_each (snapshot, &profile->snapshots)
        named += snapshot->name != 0;
    return named;
}

static void expect_bounds(size_t named_taken)
{
    size_t named = count_named();
    size_t timed = profile->snapshots.count - named;
    size_t changes = 0;

    array_for_each (snapshot, &profile->snapshots)
        changes += snapshot->changes.count;
    expect(timed <= HISTORY_TIMED && named <= HISTORY_NAMED);
    expect(changes <= HISTORY_CHANGES + profile->sites.count ||
           (timed <= HISTORY_FEWEST && named <= HISTORY_FEWEST));
    expect(named == named_taken || named == HISTORY_NAMED || timed <= HISTORY_FEWEST);
}

static void play(const struct run *run)
{
    size_t named_taken = 0;

    srandom(1);
    profile = profile_create();
    states = memory_zeroed((size_t)run->snapshots * run->sites, sizeof *states);
    array_push(&profile->processes);
    array_push(&profile->heaps);
    for (uint32_t site = 0; site < run->sites; site++) {
        uint32_t node = profile_node(profile, 0, profile_location(profile, 0, site + 1));
        profile_site(profile, &(struct profile_site){.node = node});
    }

    for (uint32_t number = 0; number < run->snapshots; number++) {
        bool is_named = random_below(100) < run->named_percent;
        take_snapshot(run, number, is_named);
        expect_bounds(named_taken += is_named);
    }
}

static void release(void)
{
    profile_destroy(profile);
    free(states);
}

START_TEST(thinning_keeps_its_bounds_and_the_state_at_each_surviving_snapshot)
{
    const struct run *run = &RUNS[_i];
    struct snapshot_change *replayed = memory_zeroed(run->sites, sizeof *replayed);

    play(run);
    ck_assert_uint_lt(profile->snapshots.count, run->snapshots);
    array_for_each (snapshot, &profile->snapshots) {
        uint64_t number = snapshot->time / SECOND - 1;
        expect(snapshot->rss.count == 1 && snapshot->rss.items[0].bytes == number);
        array_for_each (change, &snapshot->changes)
            replayed[change->site] = *change;
        for (uint32_t site = 0; site < run->sites; site++) {
            double state = states[number * run->sites + site];
            expect(replayed[site].live.bytes == state);
            expect(replayed[site].allocated.bytes == 2 * state);
        }
    }
    free(replayed);
    release();
}

START_TEST(every_quarter_of_a_run_keeps_snapshots_and_later_ones_keep_more)
{
    int quarters[4] = {0};

    play(&RUNS[0]);
    array_for_each (snapshot, &profile->snapshots)
        quarters[(snapshot->time / SECOND - 1) * 4 / RUNS[0].snapshots]++;
    ck_assert_uint_eq(profile->snapshots.count, HISTORY_TIMED);
    for (int i = 0; i < 4; i++)
        ck_assert_int_gt(quarters[i], i ? quarters[i - 1] : 0);
    release();
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, thinning_keeps_its_bounds_and_the_state_at_each_surviving_snapshot,
                        0, COUNT_OF(RUNS));
    tcase_add_test(tests, every_quarter_of_a_run_keeps_snapshots_and_later_ones_keep_more);
}

// How often leaks are missed and the innocent accused, over seeded runs of many shapes of heap.
// Every block is simulated, and sampled at 4 KiB. Times are shares of the run.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/analysis/verdicts/trends.h"
#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/profile/history.h"
#include "test/unit/unit.h"

enum { RUNS = SIMULATED(1000), STEPS = 100, INTERVAL = 4096, BLOCK = 1024, LARGE_BLOCK = 10 << 20 };
enum site { LEAK, VALUES, KEYS, FILLER, SECOND_LEAK, SITES };
enum order { AT_RANDOM, OLDEST_FIRST };

// Blocks that were born before the session have a negative time.
static const double BEFORE = -1, NEVER = 2;

// What happened in each step.
static struct run {
    struct tally born[SITES][STEPS], freed[SITES][STEPS];
    float lifetimes[SITES][LIFETIME_BUCKETS];
    double memory[STEPS];
    bool is_late, leaks;
} run;

static double between(double low, double high)
{
    return low + (high - low) * drand48();
}

static double log_between(double low, double high)
{
    return exp(between(log(low), log(high)));
}

static double wait_for(double mean)
{
    return -mean * log(1 - drand48());
}

// From about 100 samples to about 1,000.
static int some_blocks(void)
{
    return (int)log_between(450, 4500);
}

static void add_block(enum site site, int size, double birth, double death)
{
    if (birth >= 1)
        return;
    int first = (int)(fmax(birth, 0) * STEPS);
    int last = (int)(fmin(death, 1) * STEPS);

    run.is_late |= birth < 0;
    run.leaks |= site == LEAK;
    run.memory[first] += size + 16;
    if (last < STEPS)
        run.memory[last] -= size + 16;
    if (birth < 0 || wait_for(INTERVAL) > size)
        return;

    struct tally sample = tally_of_sample((uint64_t)size, INTERVAL);
    tally_add(&run.born[site][first], &sample);
    if (last < STEPS) {
        double microseconds = fmax((death - birth) * STEPS * 1e6, 1);
        tally_add(&run.freed[site][last], &sample);
        run.lifetimes[site][(int)log10(microseconds)] += (float)sample.blocks;
    }
}

static void keep(enum site site, int count, int size, double from, double to)
{
    for (int i = 0; i < count; i++)
        add_block(site, size, between(from, to), NEVER);
}

// It is full at `start`, and turns over between once in five runs and three times in one. Each
// entry has a key and a value.
static void add_cache(double start, enum order order, int entries)
{
    double turn = log_between(1.0 / 3, 5);

    for (int i = 0; i < entries; i++) {
        double death = order == AT_RANDOM ? wait_for(turn) : turn * i / entries;
        add_block(FILLER, BLOCK, start, death);
        add_block(FILLER, BLOCK / 8, start, death);
        while (death < 1) {
            double birth = death;
            death += order == AT_RANDOM ? wait_for(turn) : turn;
            add_block(VALUES, BLOCK, birth, death);
            add_block(KEYS, BLOCK / 8, birth, death);
        }
    }
}

static void add_sawtooth(enum site site, int blocks, double tooth)
{
    double phase = between(0, tooth);

    for (int i = 0; i < blocks / tooth; i++) {
        double birth = drand48();
        add_block(site, BLOCK, birth, ceil((birth + phase) / tooth) * tooth - phase);
    }
}

static void steady_leak(void)
{
    keep(LEAK, some_blocks(), BLOCK, 0, 1);
}

static void ten_large_blocks(void)
{
    double phase = drand48();

    for (int i = 0; i < 10; i++)
        add_block(LEAK, LARGE_BLOCK, (i + phase) / 10, NEVER);
}

static void ten_large_blocks_at_random(void)
{
    keep(LEAK, 10, LARGE_BLOCK, 0, 1);
}

static void leak_from_halfway(void)
{
    double start = between(0.3, 0.7);

    keep(LEAK, some_blocks(), BLOCK, start, 1);
}

static void leak_in_bursts(void)
{
    int bursts = (int)between(3, 9);
    int blocks = some_blocks() / bursts;
    double phase = between(0, 0.9);

    for (int i = 0; i < bursts; i++)
        keep(LEAK, blocks, BLOCK, (i + phase) / bursts, (i + phase) / bursts + 0.01);
}

static void leak_under_a_sawtooth(void)
{
    int blocks = some_blocks();

    keep(LEAK, blocks, BLOCK, 0, 1);
    add_sawtooth(LEAK, blocks / 2, between(0.02, 0.1));
}

static void random_pool(void)
{
    add_cache(0, AT_RANDOM, some_blocks());
}

static void fifo_pool(void)
{
    add_cache(0, OLDEST_FIRST, some_blocks());
}

static void leak_beside_a_pool(void)
{
    steady_leak();
    random_pool();
}

static void fading_warm_up(void)
{
    double mean = between(0.05, 0.25);

    for (int i = some_blocks(); i > 0; i--)
        add_block(VALUES, BLOCK, wait_for(mean), NEVER);
}

static void warm_up_that_stops(void)
{
    double start = between(0, 0.3);
    double end = between(0.3, 0.75);

    keep(VALUES, some_blocks(), BLOCK, start, end);
}

static void one_later_load(void)
{
    double time = between(0.2, 0.9);
    double end = time + between(0, 0.1);

    keep(VALUES, some_blocks(), BLOCK, 0, 0.05);
    keep(VALUES, some_blocks(), BLOCK, time, end);
}

static void sawtooth(void)
{
    double tooth = log_between(0.03, 0.5);

    add_sawtooth(VALUES, some_blocks() / 2, tooth);
}

static void queue_of_large_blocks(void)
{
    double lifetime = log_between(0.01, 0.3);
    double gap = lifetime / between(1, 20);
    double birth = -5 * lifetime;

    while ((birth += wait_for(gap)) < 1) {
        double death = birth + wait_for(lifetime);
        if (death > 0)
            add_block(VALUES, LARGE_BLOCK, fmax(birth, 0), death);
    }
}

static void late_random_cache(void)
{
    add_cache(BEFORE, AT_RANDOM, some_blocks());
}

static void late_fifo_cache(void)
{
    add_cache(BEFORE, OLDEST_FIRST, some_blocks());
}

static void late_leak(void)
{
    add_block(FILLER, BLOCK, BEFORE, NEVER);
    steady_leak();
}

static void late_leak_beside_another(void)
{
    late_leak();
    keep(SECOND_LEAK, some_blocks(), BLOCK, 0, 1);
}

static void late_leak_in_bursts(void)
{
    add_block(FILLER, BLOCK, BEFORE, NEVER);
    leak_in_bursts();
}

static void late_leak_beside_a_random_cache(void)
{
    late_random_cache();
    steady_leak();
}

static void late_leak_beside_a_fifo_cache(void)
{
    late_fifo_cache();
    steady_leak();
}

static void late_leak_of_buffers_that_are_never_filled(void)
{
    const int count = (int)between(150, 600);
    const int size = (int)log_between(16 << 10, 1 << 20);

    run.is_late = true;
    for (int i = 0; i < count; i++) {
        double birth = drand48();
        add_block(LEAK, size, birth, NEVER);
        run.memory[(int)(birth * STEPS)] -= size - 4096;
    }
}

static void late_fifo_cache_beside_unseen_growth(void)
{
    double growth = some_blocks() * BLOCK;

    late_fifo_cache();
    for (int step = 0; step < STEPS; step++)
        run.memory[step] += growth / STEPS;
}

// With the most runs in a hundred that may miss the leak, and that may accuse another site.
static const struct shape {
    const char *name;
    void (*make)(void);
    double most_missed, most_accused;
} SHAPES[] = {
#define SHAPE(make, ...)         \
    {                            \
#make, make, __VA_ARGS__ \
    }
    SHAPE(steady_leak, 1, 0),
    SHAPE(ten_large_blocks, 1, 0),
    SHAPE(ten_large_blocks_at_random, 25, 0),
    SHAPE(leak_from_halfway, 1, 0),
    SHAPE(leak_in_bursts, 3, 0),
    SHAPE(leak_under_a_sawtooth, 3, 0),
    SHAPE(leak_beside_a_pool, 1, 1),
    SHAPE(random_pool, 0, 1),
    SHAPE(fifo_pool, 0, 1),
    SHAPE(fading_warm_up, 0, 1),
    SHAPE(warm_up_that_stops, 0, 1),
    SHAPE(one_later_load, 0, 1),
    SHAPE(sawtooth, 0, 1),
    SHAPE(queue_of_large_blocks, 0, 1),
    SHAPE(late_random_cache, 0, 0),
    SHAPE(late_fifo_cache, 0, 0),
    SHAPE(late_fifo_cache_beside_unseen_growth, 0, 45),
    SHAPE(late_leak, 1, 0),
    SHAPE(late_leak_beside_another, 3, 0),
    SHAPE(late_leak_in_bursts, 3, 0),
    SHAPE(late_leak_of_buffers_that_are_never_filled, 3, 0),
    SHAPE(late_leak_beside_a_random_cache, 1, 1),
    SHAPE(late_leak_beside_a_fifo_cache, 26, 1),
};

static void add_step(struct profile *profile, int step, double memory)
{
    for (uint32_t site = 0; site < SITES; site++) {
        struct site_totals totals = *profile->sites.items[site].totals;
        if (!run.born[site][step].samples && !run.freed[site][step].samples)
            continue;
        tally_add(&totals.allocated, &run.born[site][step]);
        tally_add(&totals.live, &run.born[site][step]);
        tally_remove(&totals.live, &run.freed[site][step]);
        memcpy(totals.lifetimes, run.lifetimes[site], sizeof totals.lifetimes);
        profile_set_totals(profile, site, &totals);
    }
    profile->duration += SECOND;
    array_push(&history_take(profile, profile->duration, 0)->rss)->anonymous_bytes =
        (uint64_t)(memory + between(0, 32 << 10));
}

static struct profile *simulate(void (*make)(void))
{
    static const char *const names[] = {"leak", "values", "keys", "filler", "second_leak"};
    struct profile *profile = profile_create();
    double memory = 4 << 20;

    memset(&run, 0, sizeof run);
    make();
    *array_push(&profile->processes) = (struct profile_process){1, .joined_late = run.is_late};
    *array_push(&profile->heaps) =
        (struct profile_heap){0, profile_string(profile, "libc.malloc"), INTERVAL, INTERVAL};
    for (int site = 0; site < SITES; site++) {
        struct profile_line line = {profile_string(profile, names[site])};
        uint32_t node = profile_node(profile, 0, profile_named_location(profile, &line, 1));
        profile_site(profile, &(struct profile_site){0, node});
    }
    for (int step = 0; step < STEPS; step++)
        add_step(profile, step, memory += run.memory[step]);
    return profile;
}

struct verdict {
    bool has_leak, has_other; // among the suspects
    bool is_flat, has_turnover, is_undecided;
    double rate; // of the leak
};

// Destroys the profile.
static struct verdict judge(struct profile *profile, struct query query)
{
    struct selection selection;
    struct trends trends;
    struct error error;

    if (selection_make(&selection, profile, &query, &error) < 0)
        ck_abort_msg("cannot select");
    trends_make(&trends, &selection, &selection.heaps.items[0], CHURN_CALLERS);

    struct verdict verdict = {.is_flat = trends.late.is_flat,
                              .has_turnover = trends.turnover.count > 0,
                              .is_undecided = trends.undecided.count > 0};
    array_for_each (suspect, &trends.suspects) {
        verdict.has_leak |= suspect->site == LEAK;
        verdict.has_other |= suspect->site != LEAK && suspect->site != SECOND_LEAK;
        verdict.rate += suspect->site == LEAK ? suspect->rate : 0;
    }
    trends_free(&trends);
    selection_free(&selection);
    profile_destroy(profile);
    return verdict;
}

START_TEST(few_leaks_are_missed_and_few_others_accused)
{
    const struct shape *shape = &SHAPES[_i];
    int missed = 0, accused = 0, undecided = 0;

    srand48(_i);
    for (int i = 0; i < RUNS; i++) {
        struct verdict verdict = judge(simulate(shape->make), (struct query){0});
        bool is_missed = run.leaks && !verdict.has_leak;
        missed += is_missed;
        undecided += is_missed && verdict.is_undecided;
        accused += verdict.has_other;
    }
    printf("%-38s missed %4.1f%% (undecided %4.1f%%), accused %4.1f%%\n", shape->name,
           percent_of(missed, RUNS), percent_of(undecided, RUNS), percent_of(accused, RUNS));
    fflush(stdout);
    assert_rate(percent_of(missed, RUNS) <= shape->most_missed);
    assert_rate(percent_of(accused, RUNS) <= shape->most_accused);
}

static void leak_in_the_second_half(void)
{
    keep(LEAK, 20000, BLOCK, 0.5, 1);
}

static void leak_beside_one_free(void)
{
    keep(LEAK, 4000, BLOCK, 0, 1);
    for (int i = 0; i < 3000; i++)
        add_block(FILLER, BLOCK, 0, 0.55);
}

// Half of its blocks are replaced, each once.
static void add_slow_fifo(double start)
{
    for (int i = 0; i < 8000; i++) {
        add_block(FILLER, BLOCK, start, i / 4000.0);
        add_block(VALUES, BLOCK, i / 4000.0, NEVER);
    }
}

static void slow_fifo_cache(void)
{
    add_slow_fifo(BEFORE);
}

static void slow_fifo_pool(void)
{
    add_slow_fifo(0);
}

START_TEST(a_leak_that_starts_halfway_has_its_present_rate)
{
    struct verdict verdict = judge(simulate(leak_in_the_second_half), (struct query){0});
    double rate = 20000.0 * BLOCK / 50;

    ck_assert_double_eq_tol(verdict.rate, rate, 0.15 * rate);
}

START_TEST(a_full_cache_is_turnover_in_a_flat_process)
{
    struct verdict verdict = judge(simulate(slow_fifo_cache), (struct query){0});

    ck_assert(verdict.is_flat && verdict.has_turnover);
    ck_assert(!verdict.has_other && !verdict.is_undecided);
}

START_TEST(flat_memory_does_not_clear_a_heap_that_may_have_a_reserve)
{
    struct profile *profile = simulate(slow_fifo_cache);

    profile->heaps.items[0].name = profile_string(profile, "pool");
    struct verdict verdict = judge(profile, (struct query){0});
    ck_assert(verdict.is_undecided && !verdict.has_turnover && !verdict.has_other);
}

START_TEST(a_capacity_that_rose_bears_out_a_leak_outside_the_process)
{
    struct profile *profile = simulate(slow_fifo_cache);

    profile->heaps.items[0].name = profile_string(profile, "device");
    profile->heaps.items[0].first_capacity = 8000 * BLOCK;
    profile->heaps.items[0].capacity = (8000 + 4000 * _i) * BLOCK;
    ck_assert(judge(profile, (struct query){0}).has_other == _i);
}

START_TEST(the_rss_serves_for_anonymous_memory_and_without_either_nobody_is_accused)
{
    struct profile *profile = simulate(late_leak);

    array_for_each (snapshot, &profile->snapshots)
        *snapshot->rss.items =
            (struct snapshot_rss){.bytes = _i ? snapshot->rss.items->anonymous_bytes : 0};
    struct verdict verdict = judge(profile, (struct query){0});
    ck_assert(verdict.has_leak == _i && verdict.is_undecided == !_i && !verdict.is_flat);
}

START_TEST(a_child_of_a_late_process_is_late_too)
{
    struct profile *profile = simulate(slow_fifo_cache);

    *array_push(&profile->processes) = (struct profile_process){2, .parent_pid = 1};
    profile->heaps.items[0].process = 1;
    array_for_each (snapshot, &profile->snapshots)
        snapshot->rss.items->process = 1;
    struct verdict verdict = judge(profile, (struct query){0});
    ck_assert(verdict.has_turnover && !verdict.has_other);
}

START_TEST(blocks_that_are_filtered_out_or_inherited_still_explain_turnover)
{
    struct profile *profile = simulate(slow_fifo_pool);
    const char *pattern = "filler";
    struct query query = {.patterns[FILTER_IGNORE] = {&pattern, _i}};

    profile->sites.items[FILLER].is_inherited = !_i;
    struct verdict verdict = judge(profile, query);
    ck_assert(verdict.has_turnover && !verdict.has_other);
}

START_TEST(inherited_blocks_are_never_a_suspect)
{
    struct profile *profile = simulate(steady_leak);

    profile->sites.items[LEAK].is_inherited = _i;
    ck_assert(judge(profile, (struct query){0}).has_leak == !_i);
}

START_TEST(one_large_free_does_not_excuse_a_leak)
{
    ck_assert(judge(simulate(leak_beside_one_free), (struct query){0}).has_leak);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, few_leaks_are_missed_and_few_others_accused, 0, COUNT_OF(SHAPES));
    tcase_add_test(tests, a_leak_that_starts_halfway_has_its_present_rate);
    tcase_add_test(tests, a_full_cache_is_turnover_in_a_flat_process);
    tcase_add_test(tests, flat_memory_does_not_clear_a_heap_that_may_have_a_reserve);
    tcase_add_loop_test(
        tests, the_rss_serves_for_anonymous_memory_and_without_either_nobody_is_accused, 0, 2);
    tcase_add_loop_test(tests, a_capacity_that_rose_bears_out_a_leak_outside_the_process, 0, 2);
    tcase_add_test(tests, a_child_of_a_late_process_is_late_too);
    tcase_add_loop_test(tests, blocks_that_are_filtered_out_or_inherited_still_explain_turnover, 0,
                        2);
    tcase_add_loop_test(tests, inherited_blocks_are_never_a_suspect, 0, 2);
    tcase_add_test(tests, one_large_free_does_not_excuse_a_leak);
}

// The client's sampler and the daemon's tally, together. docs/sampling.md quotes the coverage that
// these tests print.
#include <math.h>
#include <stdio.h>

#include "client/session/sampler.h"
#include "daemon/base/memory.h"
#include "daemon/profile/tally.h"
#include "test/unit/model.h"

enum { INTERVAL = 4096, COVERAGE_RUNS = SIMULATED(10000) };

// How far an estimate may stray, in standard deviations.
static const double TOLERANCE = 4;

static const uint64_t SIZES[] = {0, 1, 64, 1000, 4095, 4096, 8192, 20000, 1 << 20};

// One thread's countdown, used as the recorder uses it.
struct sampler {
    bool is_shared;
    uint32_t widening; // for the next gap
    uint64_t random;
    struct countdown countdown;
};

static void draw(struct sampler *sampler, uint64_t interval)
{
    uint64_t mean = sampler->is_shared ? SAMPLER_UNIT : interval;
    sampler->countdown = sampler_draw(&sampler->random, mean, sampler->widening);
}

static struct sampler start_sampler(bool is_shared, uint64_t seed, uint64_t interval)
{
    struct sampler sampler = {.is_shared = is_shared, .random = seed};

    draw(&sampler, interval);
    return sampler;
}

static void allocate(struct sampler *sampler, uint64_t size, uint64_t interval, struct tally *sum)
{
    if (sampler->is_shared ? sampler_passes(&sampler->countdown, size, sampler_rate(interval))
                           : sampler_passes_bytes(&sampler->countdown, size))
        return;

    struct tally weight = tally_of_sample(size, interval << sampler->countdown.widening);
    if (sampler->is_shared ? sampler_hits(sampler->countdown.left, size, sampler_rate(interval))
                           : sampler_has_hit(&sampler->countdown, size))
        tally_add(sum, &weight);
    draw(sampler, interval);
}

static double chance_of(uint64_t size, uint64_t interval)
{
    return 1 - exp(-fmax((double)size, 1) / (double)interval);
}

// `interval` is the widest that was used, which bounds the variance.
static void assert_estimates(const struct tally *sum, double blocks, uint64_t size,
                             uint64_t interval)
{
    double chance = chance_of(size, interval);
    double margin = TOLERANCE * sqrt(blocks * (1 - chance) / chance) + blocks / 8192;

    ck_assert_double_le(margin, blocks * 0.05);
    ck_assert_double_le(fabs(sum->blocks - blocks), margin);
    ck_assert_double_le(fabs(sum->bytes - blocks * (double)size), margin * (double)size);
}

START_TEST(estimates_are_unbiased_at_every_size)
{
    uint64_t size = SIZES[_i / 2];
    long blocks = lround((size <= 1 ? 1e4 : 4e5) / chance_of(size, INTERVAL));
    struct sampler sampler = start_sampler(_i % 2, _i, INTERVAL);
    struct tally sum = {0};

    for (long i = 0; i < blocks; i++)
        allocate(&sampler, size, INTERVAL, &sum);
    assert_estimates(&sum, (double)blocks, size, INTERVAL);
}

START_TEST(the_first_block_of_a_thread_has_the_same_chance_as_any)
{
    enum { THREADS = 400000 };
    struct tally sum = {0};

    for (int seed = 0; seed < THREADS; seed++) {
        struct sampler sampler = start_sampler(_i, seed, INTERVAL);
        allocate(&sampler, 1000, INTERVAL, &sum);
    }
    assert_estimates(&sum, THREADS, 1000, INTERVAL);
}

// The sites take turns in a fixed order, with which a fixed gap would fall into step.
static void run_sites(struct sampler *sampler, const uint64_t intervals[4], uint32_t most_widening)
{
    enum { ROUNDS = 2000000 };
    static const uint64_t sizes[4] = {24, 1000, 3072, 65536};
    struct tally sums[4] = {0};

    for (int round = 0; round < ROUNDS; round++) {
        if (round % 3 == 0)
            sampler->widening = random_below(most_widening + 1);
        for (int site = 0; site < 4; site++)
            allocate(sampler, sizes[site], intervals[site], &sums[site]);
    }
    for (int site = 0; site < 4; site++)
        assert_estimates(&sums[site], ROUNDS, sizes[site], intervals[site] << most_widening);
}

START_TEST(heaps_that_share_a_countdown_keep_their_own_rates)
{
    struct sampler sampler = start_sampler(true, 1, 0);
    run_sites(&sampler, (uint64_t[]){100, 4096, 30000, 524288}, 0);
}

START_TEST(widening_the_shared_countdown_in_mid_run_adds_no_bias)
{
    struct sampler sampler = start_sampler(true, 2, 0);

    srandom(2);
    run_sites(&sampler, (uint64_t[]){100, 4096, 30000, 524288}, 3);
}

START_TEST(widening_the_byte_countdown_in_mid_run_adds_no_bias)
{
    uint64_t interval = _i ? 512 : 1;
    struct sampler sampler = start_sampler(false, 3, interval);

    srandom(3);
    run_sites(&sampler, (uint64_t[]){interval, interval, interval, interval}, _i ? 3 : 11);
}

START_TEST(an_interval_of_one_is_exact)
{
    struct sampler sampler = start_sampler(_i, 4, 1);
    struct tally sum = {0};

    for (uint64_t size = 0; size < 1000; size++)
        allocate(&sampler, size, 1, &sum);

    struct confidence confidence = tally_confidence(sum.bytes, sum.bytes_variance);
    ck_assert_double_eq(sum.blocks, 1000);
    ck_assert_double_eq(confidence.low, 999 * 500);
    ck_assert_double_eq(confidence.high, 999 * 500);
}

START_TEST(a_heap_that_is_off_is_never_sampled)
{
    struct sampler sampler = start_sampler(_i, 5, 0);
    struct tally sum = {0};

    for (int i = 0; i < 1000; i++)
        allocate(&sampler, UINT64_C(1) << 40, 0, &sum);
    ck_assert_uint_eq(sum.samples, 0);
}

// A site's blocks step evenly through these sizes.
static const struct site {
    uint64_t least, most;
} SITES[] = {{64, 64}, {1024, 1024}, {4096, 4096}, {16384, 16384}, {64, 2048}};

static bool holds(double estimate, double variance, double truth)
{
    struct confidence confidence = tally_confidence(estimate, variance);
    return confidence.low <= truth && truth <= confidence.high;
}

static void assert_coverage(struct site site, bool is_shared, double samples, double least,
                            double most)
{
    long blocks = lround(samples / chance_of((site.least + site.most) / 2, INTERVAL));
    int bytes_held = 0;
    int blocks_held = 0;

    for (int run = 0; run < COVERAGE_RUNS; run++) {
        struct sampler sampler = start_sampler(is_shared, run, INTERVAL);
        struct tally sum = {0};
        uint64_t bytes = 0;
        for (long i = 0; i < blocks; i++) {
            uint64_t size = site.least + (site.most - site.least) * (uint64_t)(i % 8) / 7;
            allocate(&sampler, size, INTERVAL, &sum);
            bytes += size;
        }
        bytes_held += holds(sum.bytes, sum.bytes_variance, (double)bytes);
        blocks_held += holds(sum.blocks, sum.blocks_variance, (double)blocks);
    }

    double of_bytes = 100.0 * bytes_held / COVERAGE_RUNS;
    double of_blocks = 100.0 * blocks_held / COVERAGE_RUNS;
    printf("%g samples of %d to %d bytes, %s countdown: bytes %.1f%%, blocks %.1f%%\n", samples,
           (int)site.least, (int)site.most, is_shared ? "shared" : "byte", of_bytes, of_blocks);
    assert_rate(of_bytes >= least && of_bytes <= most);

    // Among mixed sizes, the count of blocks rests on the few samples of the smallest.
    if (site.least == site.most)
        assert_rate(of_blocks >= least && of_blocks <= most);
}

START_TEST(intervals_of_100_samples_hold_the_truth_in_93_to_97_percent_of_runs)
{
    assert_coverage(SITES[_i / 2], _i % 2, 100, 93, 97);
}

START_TEST(intervals_of_3_samples_hold_the_truth_in_90_percent_of_runs)
{
    assert_coverage(SITES[_i / 2], _i % 2, 3, 90, 100);
}

START_TEST(gaps_are_exponential_and_independent)
{
    enum { BINS = 32, PAIRS_PER_CELL = 500, FREEDOM = BINS * BINS - 1 };
    uint64_t mean = _i ? SAMPLER_UNIT : 524288;
    uint32_t widening = _i ? MAX_WIDENING : 0;
    uint64_t random = 6;
    int counts[BINS * BINS] = {0};

    // An exponential's own distribution function makes it uniform.
    for (int pair = 0; pair < PAIRS_PER_CELL * BINS * BINS; pair++) {
        int cell = 0;
        for (int i = 0; i < 2; i++) {
            double gap = (double)sampler_draw(&random, mean, widening).left;
            cell = cell * BINS + (int)(BINS * -expm1(-gap / (double)(mean << widening)));
        }
        counts[cell]++;
    }

    double chi_square = 0;
    for (int cell = 0; cell < BINS * BINS; cell++)
        chi_square += pow(counts[cell] - PAIRS_PER_CELL, 2) / PAIRS_PER_CELL;
    ck_assert_double_eq_tol(chi_square, FREEDOM, TOLERANCE * sqrt(2 * FREEDOM));
}

START_TEST(the_integer_logarithm_agrees_with_libm)
{
    uint64_t random = 7;

    for (int i = 0; i < 1000000; i++) {
        uint64_t copy = random;
        double expected = -log((double)sampler_random(&copy) * 0x1p-64);
        double gap = (double)sampler_draw(&random, SAMPLER_UNIT, 0).left / SAMPLER_UNIT;
        expect(fabs(gap - expected) < 2e-7);
    }
}

START_TEST(the_clients_weight_is_within_a_thousandth_and_a_byte)
{
    static const uint64_t intervals[] = {2, 100, 4096, 524288,
                                         (uint64_t)MAX_INTERVAL << MAX_WIDENING};

    for (size_t i = 0; i < COUNT_OF(intervals); i++) {
        for (uint64_t size = 1; size < 100 * intervals[i]; size += size / 200 + 1) {
            double exact = (double)size / -expm1(-(double)size / (double)intervals[i]);
            expect(fabs((double)sampler_weight(size, intervals[i]) - exact) <= exact / 1000 + 1);
        }
    }
    ck_assert_uint_eq(sampler_weight(0, INTERVAL), 0);
    ck_assert_uint_eq(sampler_weight(3, 1), 3);
}

START_TEST(freeing_in_another_order_leaves_no_residue)
{
    enum { BLOCKS = 50000, STRIDE = 7919 };
    static struct tally weights[BLOCKS];
    struct tally live = {0};

    srandom(8);
    for (int i = 0; i < BLOCKS; i++) {
        weights[i] = tally_of_sample(random_below(2 << random_below(22)), 512 << random_below(12));
        tally_add(&live, &weights[i]);
    }

    // The last removal clears the tally, so the step before it is the one that shows exactness.
    for (int i = 1; i < BLOCKS; i++)
        tally_remove(&live, &weights[i * STRIDE % BLOCKS]);
    ck_assert_double_eq(live.bytes, weights[0].bytes);
    ck_assert_double_eq(live.blocks, weights[0].blocks);

    tally_remove(&live, &weights[0]);
    ck_assert_mem_eq(&live, &(struct tally){0}, sizeof live);
}

void add_tests(TCase *tests)
{
    // A loop's odd turns use the shared countdown.
    tcase_add_loop_test(tests, estimates_are_unbiased_at_every_size, 0, 2 * COUNT_OF(SIZES));
    tcase_add_loop_test(tests, the_first_block_of_a_thread_has_the_same_chance_as_any, 0, 2);
    tcase_add_loop_test(tests, an_interval_of_one_is_exact, 0, 2);
    tcase_add_loop_test(tests, a_heap_that_is_off_is_never_sampled, 0, 2);
    tcase_add_loop_test(tests, intervals_of_100_samples_hold_the_truth_in_93_to_97_percent_of_runs,
                        0, 2 * COUNT_OF(SITES));
    tcase_add_loop_test(tests, intervals_of_3_samples_hold_the_truth_in_90_percent_of_runs, 0,
                        2 * COUNT_OF(SITES));
    tcase_add_loop_test(tests, gaps_are_exponential_and_independent, 0, 2);

    tcase_add_test(tests, heaps_that_share_a_countdown_keep_their_own_rates);
    tcase_add_test(tests, widening_the_shared_countdown_in_mid_run_adds_no_bias);
    tcase_add_loop_test(tests, widening_the_byte_countdown_in_mid_run_adds_no_bias, 0, 2);
    tcase_add_test(tests, the_integer_logarithm_agrees_with_libm);
    tcase_add_test(tests, the_clients_weight_is_within_a_thousandth_and_a_byte);
    tcase_add_test(tests, freeing_in_another_order_leaves_no_residue);
}

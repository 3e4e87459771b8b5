// Peaks and counts of blocks against the truth, over seeded runs of simulated programs.
#include <math.h>
#include <stdio.h>

#include "daemon/analysis/select/selection.h"
#include "daemon/base/memory.h"
#include "daemon/intake/peak.h"
#include "test/unit/unit.h"

enum { INTERVAL = 4096, RUNS = SIMULATED(400), SMALL = 512, COUNT = 100 * INTERVAL / SMALL };

static const struct selected_heap HEAP = {.widest_interval = INTERVAL};

static struct program {
    struct peak_gauge gauge;
    double live, peak;
    struct block {
        uint64_t size;
        uint8_t folds; // 0 if it is not sampled
    } blocks[4 * COUNT];
} program;

static uint64_t draw(void)
{
    static uint64_t state;

    state += 0x9e3779b97f4a7c15;
    return hash_pair(hash_pair(state, 1), 2);
}

static double uniform(void)
{
    return (double)(draw() >> 11) * 0x1p-53;
}

static const struct weight *weight_for(uint64_t size)
{
    static struct weight weight;
    static uint64_t last;

    if (size != last)
        weight = weight_of_sample(size, INTERVAL);
    last = size;
    return &weight;
}

// Frees what is in the slot, and allocates `size` bytes there unless that is 0.
static void set(uint64_t slot, uint64_t size)
{
    struct block *block = &program.blocks[slot];

    if (block->folds)
        peak_gauge_remove(&program.gauge, weight_for(block->size), block->folds);
    program.live += (double)size - (double)block->size;
    program.peak = fmax(program.peak, program.live);
    *block = (struct block){size};
    if (size && uniform() * weight_for(size)->tally.blocks < 1) {
        block->folds = weight_draw_folds(weight_for(size), draw());
        peak_gauge_add(&program.gauge, weight_for(size), block->folds);
    }
}

static void fill(uint64_t first, uint64_t count, uint64_t size)
{
    for (uint64_t slot = first; slot < first + count; slot++)
        set(slot, size);
}

static void steady(void)
{
    for (int round = 0; round < 50; round++)
        fill(0, COUNT, SMALL);
}

static void steady_in_pages(void)
{
    for (int round = 0; round < 100; round++)
        fill(0, 130, 6000);
}

static void steady_in_buffers(void)
{
    for (int round = 0; round < 100; round++)
        fill(0, 100, 16384);
}

static void sawtooth(void)
{
    for (int round = 0; round < 50; round++) {
        fill(0, COUNT, SMALL);
        fill(0, COUNT, 0);
    }
}

static void ramp(void)
{
    fill(0, COUNT, SMALL);
}

static void ramp_with_turnover(void)
{
    for (uint64_t slot = 0; slot < 2 * (uint64_t)COUNT; slot++) {
        set(slot, SMALL);
        for (int i = 0; i < 10; i++)
            set(draw() % (slot + 1), SMALL);
    }
}

static void spike_of(uint64_t count, uint64_t size)
{
    const uint64_t base = (1 << 20) / SMALL;

    for (int round = 0; round < 30; round++) {
        fill(0, base, SMALL);
        fill(base, round == 15 ? count : 0, size);
        fill(base, count, 0);
    }
}

static void large_spike(void)
{
    spike_of(1, 8 << 20);
}

static void small_spike(void)
{
    spike_of((300 << 10) / SMALL, SMALL);
}

static const struct shape {
    const char *name;
    void (*run)(void);
    double most_bias;
} SHAPES[] = {
    {"steady", steady, 0.05},
    {"steady in pages", steady_in_pages, 0.05},
    {"steady in buffers", steady_in_buffers, 0.05},
    {"sawtooth", sawtooth, 0.05},
    {"ramp", ramp, 0.05},
    {"ramp with turnover", ramp_with_turnover, 0.05},
    {"large spike", large_spike, 0.05},
    {"small spike", small_spike, 0.10},
};

static bool holds(struct confidence interval, double truth)
{
    return interval.low <= truth && truth <= interval.high;
}

START_TEST(a_peak_is_right_on_average_and_its_interval_holds)
{
    double ratio = 0;
    double raw = 0;
    double held = 0;

    for (int run = 0; run < RUNS; run++) {
        program = (struct program){0};
        SHAPES[_i].run();
        struct tally peak = peak_gauge_read(&program.gauge);
        ratio += peak.bytes / program.peak / RUNS;
        raw += (peak.bytes + peak.excess) / program.peak / RUNS;
        held += holds(selection_confidence(&HEAP, &peak, false), program.peak) / (double)RUNS;
    }
    printf("%s: %.2f uncorrected, %.2f corrected, held in %.1f%%\n", SHAPES[_i].name, raw, ratio,
           100 * held);
    fflush(stdout);
    assert_rate(fabs(ratio - 1) < SHAPES[_i].most_bias);
    assert_rate(held >= 0.93);
}

START_TEST(an_exact_peak_is_not_corrected)
{
    struct peak_gauge gauge = {0};
    struct weight weight = weight_of_sample(100, 1);

    for (int i = 0; i < 7; i++)
        peak_gauge_add(&gauge, &weight, weight_draw_folds(&weight, draw()));
    peak_gauge_remove(&gauge, &weight, 15);
    ck_assert_double_eq(peak_gauge_read(&gauge).bytes, 700);
    ck_assert_double_eq(peak_gauge_read(&gauge).excess, 0);
}

static uint64_t one_size(void)
{
    return 64;
}

static uint64_t all_scales(void)
{
    return (uint64_t)exp2(3 + 13 * uniform());
}

static uint64_t tiny_or_page(void)
{
    return draw() % 4 ? 16 : 4096;
}

static uint64_t short_strings_or_buffers(void)
{
    return draw() % 10 ? 1 + draw() % 40 : 20000;
}

static uint64_t (*const SIZES[])(void) = {one_size, all_scales, tiny_or_page,
                                          short_strings_or_buffers};

START_TEST(the_interval_of_a_count_of_blocks_holds)
{
    double held = 0;

    for (int run = 0; run < RUNS; run++) {
        struct tally sum = {0};
        double blocks = 0;
        for (uint64_t bytes = 0; bytes < 300 * (uint64_t)INTERVAL; blocks++) {
            uint64_t size = SIZES[_i]();
            struct tally weight = tally_of_sample(size, INTERVAL);
            bytes += size;
            if (uniform() * weight.blocks < 1)
                tally_add(&sum, &weight);
        }
        held += holds(selection_confidence(&HEAP, &sum, true), blocks) / (double)RUNS;
    }
    printf("blocks %d: held in %.1f%%\n", _i, 100 * held);
    fflush(stdout);
    assert_rate(held >= 0.93);
}

START_TEST(the_interval_holds_for_blocks_that_are_rarely_missed)
{
    const int count = (const int[]){3, 10, 100, 1000}[_i];

    for (uint64_t size = 2 * (uint64_t)INTERVAL; size < 12 * (uint64_t)INTERVAL; size += 128) {
        struct tally weight = tally_of_sample(size, INTERVAL);
        double miss = exp(-(double)size / INTERVAL);
        struct tally sum = {0};
        double held = 0;
        for (int seen = 0; seen <= count; seen++, tally_add(&sum, &weight))
            if (holds(selection_confidence(&HEAP, &sum, false), (double)size * count))
                held += exp(lgamma(count + 1) - lgamma(seen + 1) - lgamma(count - seen + 1) +
                            seen * log1p(-miss) + (count - seen) * log(miss));
        ck_assert_msg(held >= 0.91, "%d blocks of %d B: %.3f", count, (int)size, held);
    }
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_peak_is_right_on_average_and_its_interval_holds, 0,
                        COUNT_OF(SHAPES));
    tcase_add_loop_test(tests, the_interval_holds_for_blocks_that_are_rarely_missed, 0, 4);
    tcase_add_test(tests, an_exact_peak_is_not_corrected);
    tcase_add_loop_test(tests, the_interval_of_a_count_of_blocks_holds, 0, COUNT_OF(SIZES));
}

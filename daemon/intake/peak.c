#include "daemon/intake/peak.h"

#include <math.h>

// `chance` is that a fold has the block. The draw is for a block that is in at least one.
static struct weight with_chance(struct tally tally, double size, double chance)
{
    struct weight weight = {tally, rint(size / chance),
                            rint(size / (1 - pow(1 - chance, FOLDS - 1))),
                            .later_chance = (uint32_t)rint(65536 * chance)};

    weight.fold_variance = rint(tally.bytes * size * (1 - chance) / chance / FOLDS);
    for (int i = 0; i < FOLDS; i++)
        weight.first_chances[i] = (uint32_t)rint(65536 * chance / (1 - pow(1 - chance, FOLDS - i)));
    weight.first_chances[FOLDS - 1] = 65536;
    return weight;
}

struct weight weight_of_sample(uint64_t size, uint64_t interval)
{
    double points = (double)(size ? size : 1) / (double)interval;
    return with_chance(tally_of_sample(size, interval), (double)size,
                       interval <= 1 ? 1 : -expm1(-points / FOLDS));
}

// One that stands for a single point is dealt as a very small block would be. One of several points
// counts in every fold, and so its share of the excess goes uncorrected.
struct weight weight_of_weighted_sample(const struct tally *tally, uint64_t interval)
{
    const double tiny = 1e-6;

    if (interval <= 1 || tally->bytes >= 1.5 * (double)interval)
        return with_chance(*tally, tally->bytes, 1);
    return with_chance(*tally, tally->bytes * FOLDS * tiny, tiny);
}

// For each set of folds, 1 for each fold that is in it, and for each that has another fold in it.
#define IN_FOLD(set)                                              \
    {                                                             \
        (set) & 1, (set) >> 1 & 1, (set) >> 2 & 1, (set) >> 3 & 1 \
    }
#define IN_REST(set)                                          \
    {                                                         \
        !!((set)&14), !!((set)&13), !!((set)&11), !!((set)&7) \
    }
#define FOUR(row, set) row(set), row((set) + 1), row((set) + 2), row((set) + 3)
#define ALL_SETS(row)                                           \
    {                                                           \
        FOUR(row, 0), FOUR(row, 4), FOUR(row, 8), FOUR(row, 12) \
    }

static const double IS_IN_FOLD[1 << FOLDS][FOLDS] = ALL_SETS(IN_FOLD);
static const double IS_IN_REST[1 << FOLDS][FOLDS] = ALL_SETS(IN_REST);

static inline void change_folds(struct peak_gauge *restrict gauge, const struct weight *weight,
                                uint8_t folds, double sign)
{
    double in_fold = sign * weight->in_fold;
    double in_rest = sign * weight->in_rest;

#pragma GCC unroll 4
    for (int i = 0; i < FOLDS; i++) {
        gauge->fold[i] += in_fold * IS_IN_FOLD[folds][i];
        gauge->rest[i] += in_rest * IS_IN_REST[folds][i];
    }
    gauge->live.variance += sign * weight->tally.bytes_variance;
    gauge->live.fold_variance += sign * weight->fold_variance;
}

// Until now every block was in every fold.
static __attribute__((noinline)) void start_folds(struct peak_gauge *gauge)
{
    gauge->has_folds = true;
    gauge->folds_at_highest = gauge->highest.bytes;
    for (int i = 0; i < FOLDS; i++) {
        gauge->fold[i] = gauge->rest[i] = gauge->live.bytes;
        gauge->highest_rest[i] = gauge->fold_then[i] = gauge->highest.bytes;
    }
}

static double mean(const double values[FOLDS])
{
    double sum = 0;

    for (int i = 0; i < FOLDS; i++)
        sum += values[i];
    return sum / FOLDS;
}

static inline enum peak_change add_to_folds(struct peak_gauge *gauge, const struct weight *weight,
                                            uint8_t folds)
{
    enum peak_change result = PEAK_SAME;

    if (!gauge->has_folds)
        start_folds(gauge);
    change_folds(gauge, weight, folds, 1);
#pragma GCC unroll 4
    for (int i = 0; i < FOLDS; i++) {
        if (__builtin_expect(gauge->rest[i] > gauge->highest_rest[i], 0)) {
            gauge->highest_rest[i] = gauge->rest[i];
            gauge->fold_then[i] = gauge->fold[i];
            result = PEAK_CORRECTED;
        }
    }
    return result;
}

enum peak_change peak_gauge_add(struct peak_gauge *gauge, const struct weight *weight,
                                uint8_t folds)
{
    enum peak_change result = PEAK_SAME;

    if (gauge->has_folds || weight->later_chance < 65536 || weight->tally.bytes_variance > 0)
        result = add_to_folds(gauge, weight, folds);
    gauge->live.bytes += weight->tally.bytes;
    gauge->live.samples++;
    if (gauge->live.bytes <= gauge->highest.bytes)
        return result;
    gauge->highest = gauge->live;
    gauge->folds_at_highest = mean(gauge->fold);
    return PEAK_RAISED;
}

void peak_gauge_remove(struct peak_gauge *gauge, const struct weight *weight, uint8_t folds)
{
    gauge->live.bytes -= weight->tally.bytes;
    gauge->live.samples--;
    if (!gauge->has_folds)
        return;
    change_folds(gauge, weight, folds, -1);
    gauge->live.freed_variance += weight->tally.bytes_variance;
}

// Blocks that were live at all five moments cancel out, and so does the noise of dealing them. A
// fold's moment can miss the true peak but never beat it, so a little of the excess is left on.
//
// For blocks that came and went, the folds' variance applies, and a third more because each fold
// helps to choose the others' moments. Large blocks make the folds far noisier than the whole
// sample, whose luck hardly ever comes to five standard errors. That bounds both figures.
struct tally peak_gauge_read(const struct peak_gauge *gauge)
{
    const struct peak_reading *peak = &gauge->highest;
    struct tally tally = {.bytes = peak->bytes, .samples = (uint64_t)peak->samples};

    if (peak->variance <= 0)
        return tally;

    double turnover = fmin(peak->freed_variance / peak->variance, 1);
    double spread = fmin(fmax(4.0 / 3 * peak->fold_variance / peak->variance, 1), 4);
    double excess = 0.95 * fmax(gauge->folds_at_highest - mean(gauge->fold_then), 0);
    tally.bytes_variance = peak->variance * (1 + turnover * (spread - 1));
    tally.excess = fmin(excess, fmin(5 * sqrt(peak->variance), peak->bytes));
    tally.bytes -= tally.excess;
    return tally;
}

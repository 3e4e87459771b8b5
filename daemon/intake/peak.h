// Follows the live bytes of a set of blocks, and estimates their peak. docs/sampling.md says why.
//
// The highest of many noisy figures is too high. So the sample is dealt into folds. Each fold is
// read at the moment when the other folds together peaked, and its own luck had no say in that.
#pragma once

#include <stdbool.h>

#include "daemon/profile/tally.h"

enum { FOLDS = 4 };

// What a sampled block stands for: in the whole sample, in one fold that it is in, and in the other
// three if it is in any.
struct weight {
    struct tally tally;
    double in_fold, in_rest;
    double fold_variance; // what it adds to the variance of the folds' mean
    // Out of 65536: that a fold has it if no earlier one does, and if one does.
    uint32_t first_chances[FOLDS], later_chance;
};

// These match the tally_of functions.
struct weight weight_of_sample(uint64_t size, uint64_t interval);
struct weight weight_of_weighted_sample(const struct tally *tally, uint64_t interval);

// Draws the folds that a new block is in, as a bit for each.
static inline uint8_t weight_draw_folds(const struct weight *weight, uint64_t random)
{
    unsigned folds = 0;

    if (weight->later_chance == 65536)
        return (1 << FOLDS) - 1;
#pragma GCC unroll 4
    for (unsigned i = 0; i < FOLDS; i++, random >>= 16)
        folds |= (unsigned)((random & 0xffff) <
                            (folds ? weight->later_chance : weight->first_chances[i]))
                 << i;
    return (uint8_t)folds;
}

// It starts zeroed.
struct peak_gauge {
    bool has_folds; // they are kept from the first block that could have been missed
    double fold[FOLDS], rest[FOLDS];
    double highest_rest[FOLDS], fold_then[FOLDS];
    struct peak_reading {
        double bytes, variance, fold_variance, samples;
        double freed_variance; // of all the blocks that have been removed
    } live, highest;
    double folds_at_highest; // their mean
};

enum peak_change { PEAK_SAME, PEAK_CORRECTED, PEAK_RAISED };

enum peak_change peak_gauge_add(struct peak_gauge *gauge, const struct weight *weight,
                                uint8_t folds);
void peak_gauge_remove(struct peak_gauge *gauge, const struct weight *weight, uint8_t folds);

// The peak, less its excess, with a variance that allows for that. Its blocks are not counted.
struct tally peak_gauge_read(const struct peak_gauge *gauge);

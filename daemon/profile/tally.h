// Estimates made from samples. docs/sampling.md derives the formulas.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// A sum over sampled blocks. Each block's weights are rounded to a fixed binary fraction, so
// adding and removing them is exact up to 32 TiB.
struct tally {
    double bytes;
    double blocks;
    double bytes_variance;
    double blocks_variance;
    uint64_t samples;
    double excess; // of a peak: the bytes that were taken off, as due to the luck of the draw
};

struct confidence {
    double low;
    double high;
};

// What one block stands for, when it was sampled at a mean interval of `interval` bytes.
struct tally tally_of_sample(uint64_t size, uint64_t interval);

// The same for a sample whose caller has weighted it: `weight` bytes, and one block.
struct tally tally_of_weighted_sample(uint64_t weight, uint64_t interval);

// The same when the block's size is known too: it stands for weight / size blocks.
struct tally tally_of_sized_sample(uint64_t weight, uint64_t size, uint64_t interval);

// The 95% score interval of an estimate. It has no width when the variance is 0.
struct confidence tally_confidence(double estimate, double variance);

// The same for a tally's bytes or blocks. A peak's reaches up from the figure before its
// correction.
struct confidence tally_interval(const struct tally *tally, bool in_blocks);

// The variance of a change in what is live, from its variance at two moments and that of what was
// allocated between them. Blocks that were live at both add nothing. It errs on the high side when
// blocks were both born and freed in between.
double tally_change_variance(double before, double after, double born);

static inline void tally_add(struct tally *sum, const struct tally *part)
{
    sum->bytes += part->bytes;
    sum->blocks += part->blocks;
    sum->bytes_variance += part->bytes_variance;
    sum->blocks_variance += part->blocks_variance;
    sum->samples += part->samples;
    sum->excess += part->excess;
}

static inline void tally_remove(struct tally *sum, const struct tally *part)
{
    sum->bytes -= part->bytes;
    sum->blocks -= part->blocks;
    sum->bytes_variance -= part->bytes_variance;
    sum->blocks_variance -= part->blocks_variance;
    sum->samples -= part->samples;
    sum->excess -= part->excess;
    if (sum->samples == 0)
        *sum = (struct tally){0};
}

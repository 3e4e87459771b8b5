#include "daemon/profile/tally.h"

#include <math.h>

static const double BYTE_FRACTIONS = 0x1p8;
static const double BLOCK_FRACTIONS = 0x1p12;
static const double Z_95 = 1.959964;

static double to_fixed(double value, double fractions)
{
    return rint(value * fractions) / fractions;
}

struct tally tally_of_sample(uint64_t size, uint64_t interval)
{
    if (interval <= 1)
        return (struct tally){.bytes = (double)size, .blocks = 1, .samples = 1};

    double chance = -expm1(-(double)(size ? size : 1) / (double)interval);
    double blocks = 1 / chance;
    double bytes = (double)size * blocks;

    return (struct tally){
        .bytes = to_fixed(bytes, BYTE_FRACTIONS),
        .blocks = to_fixed(blocks, BLOCK_FRACTIONS),
        .bytes_variance = to_fixed(bytes * bytes * (1 - chance), BYTE_FRACTIONS),
        .blocks_variance = to_fixed(blocks * blocks * (1 - chance), BLOCK_FRACTIONS),
        .samples = 1,
    };
}

struct tally tally_of_weighted_sample(uint64_t weight, uint64_t interval)
{
    // The caller is taken to have counted Poisson points, `interval` bytes apart on average.
    double step = interval <= 1 ? 0 : fmin((double)weight, (double)interval);

    return (struct tally){
        .bytes = (double)weight,
        .blocks = 1,
        .bytes_variance = (double)weight * step,
        .samples = 1,
    };
}

struct tally tally_of_sized_sample(uint64_t weight, uint64_t size, uint64_t interval)
{
    struct tally tally = tally_of_weighted_sample(weight, interval);
    double bytes = size ? (double)size : 1;

    tally.blocks = to_fixed(tally.bytes / bytes, BLOCK_FRACTIONS);
    tally.blocks_variance = to_fixed(tally.bytes_variance / (bytes * bytes), BLOCK_FRACTIONS);
    return tally;
}

struct confidence tally_confidence(double estimate, double variance)
{
    if (estimate <= 0 || variance <= 0)
        return (struct confidence){estimate, estimate};

    double shift = Z_95 * Z_95 * variance / estimate / 2;
    double reach = sqrt(Z_95 * Z_95 * variance + shift * shift);
    return (struct confidence){estimate + shift - reach, estimate + shift + reach};
}

static double excess_of(const struct tally *tally, bool in_blocks)
{
    if (!in_blocks)
        return tally->excess;
    return tally->bytes > 0 ? tally->excess * tally->blocks / tally->bytes : 0;
}

struct confidence tally_interval(const struct tally *tally, bool in_blocks)
{
    double estimate = in_blocks ? tally->blocks : tally->bytes;
    double variance = in_blocks ? tally->blocks_variance : tally->bytes_variance;

    return (struct confidence){
        tally_confidence(estimate, variance).low,
        tally_confidence(estimate + excess_of(tally, in_blocks), variance).high};
}

double tally_change_variance(double before, double after, double born)
{
    // Blocks that were retagged can make `born` too low, or negative.
    double arrived = fmax(fmin(born, after), fmax(after - before, 0));
    double left = before + arrived - after;
    return arrived + left;
}

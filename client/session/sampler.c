#include "client/session/sampler.h"

// Fixed point with 32 fractional bits.
#define ONE (UINT64_C(1) << 32)
#define LN_2 UINT64_C(2977044472)

uint64_t sampler_rate(uint64_t interval)
{
    if (interval <= 1)
        return interval ? SAMPLER_RATE_EXACT : 0;
    return (SAMPLER_UNIT + interval / 2) / interval;
}

// The wyrand generator.
uint64_t sampler_random(uint64_t *state)
{
    uint64_t bits = *state += 0xa0761d6478bd642f;
    unsigned __int128 product = (unsigned __int128)bits * (bits ^ 0xe7037ed1a0b428db);

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

// -ln(u) for u = bits / 2^64. With u = m / 2^n and m in [1/2, 1), that is n ln 2 + 2 atanh(z) for
// z = (1 - m) / (1 + m), which is at most 1/3, so a short series is good to 2e-7.
static uint64_t negative_log(uint64_t bits)
{
    int halvings = __builtin_clzll(bits | 1);
    uint64_t mantissa = (bits | 1) << halvings >> 32;
    uint64_t z = ((ONE - mantissa) << 32) / (ONE + mantissa);
    uint64_t square = z * z >> 32;

    uint64_t series = ONE / 11;
    series = ONE / 9 + (series * square >> 32);
    series = ONE / 7 + (series * square >> 32);
    series = ONE / 5 + (series * square >> 32);
    series = ONE / 3 + (series * square >> 32);
    series = ONE + (series * square >> 32);
    return (uint64_t)halvings * LN_2 + (series * z >> 31);
}

struct countdown sampler_draw(uint64_t *random, uint64_t interval, uint32_t widening)
{
    uint64_t mean = interval << widening;

    if (mean <= 1)
        return (struct countdown){mean ? 0 : UINT64_MAX, widening};
    unsigned __int128 gap = (unsigned __int128)negative_log(sampler_random(random)) * mean;
    return (struct countdown){(uint64_t)(gap >> 32), widening};
}

uint64_t sampler_weight(uint64_t size, uint64_t interval)
{
    const uint64_t one = 1 << 16;

    if (interval <= 1 || size / interval >= 7 || size == 0)
        return size;

    // With x = size / interval, x / (1 - e^-x) = x/2 + (x/2) coth(x/2), a continued fraction.
    uint64_t half = size * one / interval / 2;
    uint64_t fraction = 13 * one;
    for (int odd = 11; odd >= 1; odd -= 2)
        fraction = (uint64_t)odd * one + half * half / fraction;
    return (half + fraction) * interval / one;
}

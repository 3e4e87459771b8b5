// Poisson sampling of bytes, as docs/sampling.md describes it. All arithmetic is in integers, so
// the program's floating-point flags and traps are untouched.
#pragma once

#include "client/base/thread.h"

// One mean interval is this many units of the shared countdown.
#define SAMPLER_UNIT (UINT64_C(1) << 44)

// The rate of a heap that records everything. No countdown can pay for it, even one that
// sampler_surely_passes() has overdrawn: that takes it for -1, which hardly moves the countdown.
#define SAMPLER_RATE_EXACT UINT64_MAX

// What one byte of a heap takes off the shared countdown. 0 for a heap that is off.
uint64_t sampler_rate(uint64_t interval);

// The next of a stream of random numbers, whose state may start at any value.
uint64_t sampler_random(uint64_t *state);

// Draws an exponential gap with a mean of `interval` * 2^widening. A mean of 1 gives 0, which
// samples everything, and a mean of 0 gives a gap that never ends.
struct countdown sampler_draw(uint64_t *random, uint64_t interval, uint32_t widening);

// The bytes that a sample stands for, to within 0.1%.
uint64_t sampler_weight(uint64_t size, uint64_t interval);

// Takes a block off a countdown in bytes. False if it does not fit: the block is then a sample,
// and the countdown must be drawn again. An empty block counts as one byte.
static inline bool sampler_passes_bytes(struct countdown *countdown, uint64_t size)
{
#ifdef __x86_64__
    bool borrows;
    __asm__("cmp $1, %2\n\tsbb %2, %0" : "+m"(countdown->left), "=@ccc"(borrows) : "r"(size));
    return !borrows;
#else
    return !__builtin_sub_overflow(countdown->left, size + !size, &countdown->left);
#endif
}

// The same for the shared countdown, which is left as it was when the block does not fit.
static inline bool sampler_passes(struct countdown *countdown, uint64_t size, uint64_t rate)
{
    uint64_t cost;
    uint64_t left;

    if (__builtin_mul_overflow(size + !size, rate, &cost) ||
        __builtin_sub_overflow(countdown->left, cost, &left))
        return false;
    countdown->left = left;
    return true;
}

// A shorter way to the same answer, which may say no to an empty or enormous block that would pass.
static inline bool sampler_surely_passes(struct countdown *countdown, uint64_t size, uint64_t rate)
{
    int64_t cost;

    if (unlikely((int64_t)size <= 0 || __builtin_mul_overflow((int64_t)size, (int64_t)rate, &cost)))
        return false;

#ifdef __x86_64__
    bool borrows;
    __asm__("sub %2, %0" : "+m"(countdown->left), "=@ccc"(borrows) : "r"(cost));
#else
    bool borrows = __builtin_sub_overflow(countdown->left, (uint64_t)cost, &countdown->left);
#endif
    if (likely(!borrows))
        return true;

    // This wraps back, unless a signal handler has spent what there was in the meantime.
    if (unlikely(!__builtin_add_overflow(countdown->left, (uint64_t)cost, &countdown->left)))
        countdown->left = 0;
    return false;
}

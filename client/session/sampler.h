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

// A block takes one byte more than its size off a countdown, which is the quickest way to give an
// empty block a chance. A gap that ends in the extra byte of any other is drawn again, with no
// sample. Gaps have no memory, so every chance is as it would be without that byte.

// Whether a gap of `left` ends within a block, each byte of which costs `rate`.
static inline bool sampler_hits(uint64_t left, uint64_t size, uint64_t rate)
{
    uint64_t cost;
    return __builtin_mul_overflow(size + !size, rate, &cost) || left < cost;
}

// Takes a block off a countdown in bytes. False if it does not fit: the countdown has then wrapped
// around, and must be drawn again.
static inline bool sampler_passes_bytes(struct countdown *countdown, uint64_t size)
{
    uint64_t left = countdown->left;

    countdown->left = left - size - 1;
    return left > size;
}

// After that has said no: whether the block is a sample.
static inline bool sampler_has_hit(const struct countdown *countdown, uint64_t size)
{
    return countdown->left != UINT64_MAX || size == 0;
}

// The same for the shared countdown, which is left as it was when the block does not fit. Then ask
// sampler_hits().
static inline bool sampler_passes(struct countdown *countdown, uint64_t size, uint64_t rate)
{
    uint64_t cost;
    uint64_t left;

    if (__builtin_mul_overflow(size + (size != UINT64_MAX), rate, &cost) ||
        __builtin_sub_overflow(countdown->left, cost, &left))
        return false;
    countdown->left = left;
    return true;
}

// The next three are the steps of sampler_surely_passes().
static inline bool sampler_price(uint64_t size, uint64_t rate, uint64_t *cost)
{
    return !__builtin_mul_overflow((int64_t)(size + 1), (int64_t)rate, (int64_t *)cost);
}

static inline bool sampler_pay(struct countdown *countdown, uint64_t cost)
{
#ifdef __x86_64__
    bool borrows;
    __asm__("sub %2, %0" : "+m"(countdown->left), "=@ccc"(borrows) : "r"(cost));
    return !borrows;
#else
    return !__builtin_sub_overflow(countdown->left, cost, &countdown->left);
#endif
}

// This wraps back, unless a signal handler has spent what there was in the meantime.
static inline void sampler_give_back(struct countdown *countdown, uint64_t cost)
{
    if (unlikely(!__builtin_add_overflow(countdown->left, cost, &countdown->left)))
        countdown->left = 0;
}

// A shorter way to sampler_passes(), which may say no to an enormous block that would pass. It
// passes one of 2^64 - 1 bytes, which no heap has.
static inline bool sampler_surely_passes(struct countdown *countdown, uint64_t size, uint64_t rate)
{
    uint64_t cost;

    if (unlikely(!sampler_price(size, rate, &cost)))
        return false;
    if (likely(sampler_pay(countdown, cost)))
        return true;
    sampler_give_back(countdown, cost);
    return false;
}

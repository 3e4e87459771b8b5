// Judges whether a series of live sizes keeps rising. docs/reports.md gives the rules.
#pragma once

#include <stdbool.h>

#include "daemon/profile/tally.h"

// The run is cut into periods. A series has the lowest level of each, so that a sawtooth counts by
// its troughs, and then the level at the end of the last.
enum { GROWTH_PERIODS = 7, GROWTH_LEVELS = GROWTH_PERIODS + 1 };

// Some blocks, summed in single precision, since there is a series for every stack.
struct growth_level {
    float bytes, blocks, variance, samples;
};

struct growth_series {
    struct growth_level levels[GROWTH_LEVELS];
    struct growth_level born; // what was allocated during the periods
};

static inline struct growth_level growth_level_of(const struct tally *tally)
{
    return (struct growth_level){(float)tally->bytes, (float)tally->blocks,
                                 (float)tally->bytes_variance, (float)tally->samples};
}

void growth_series_add(struct growth_series *sum, const struct growth_series *part);

bool growth_is_sustained(const struct growth_series *series);

// The rise from the first period to the last.
struct tally growth_rise(const struct growth_series *series);

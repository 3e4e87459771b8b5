// Judges whether a series of live sizes keeps rising. docs/reports.md gives the rules.
#pragma once

#include <stdbool.h>

#include "daemon/profile/tally.h"

// The run is cut into periods. A series has the lowest level of each, so that a sawtooth counts by
// its troughs, and then the level at the end of the last.
enum { GROWTH_PERIODS = 7, GROWTH_LEVELS = GROWTH_PERIODS + 1 };

// It also has the live bytes at several points in each period, which show its steps and pauses.
enum {
    GROWTH_POINTS_PER_PERIOD = 4,
    GROWTH_POINTS = GROWTH_PERIODS * GROWTH_POINTS_PER_PERIOD + 1
};

// The times of the points. Where snapshots are few, neighbours are equal.
struct growth_times {
    uint64_t of_points[GROWTH_POINTS];
};

// Some blocks, summed in single precision, since there is a series for every stack.
struct growth_level {
    float bytes, blocks, variance, samples;
};

struct growth_series {
    struct growth_level levels[GROWTH_LEVELS];
    struct growth_level born; // what was allocated during the periods
    float points[GROWTH_POINTS];
};

static inline struct growth_level growth_level_of(const struct tally *tally)
{
    return (struct growth_level){(float)tally->bytes, (float)tally->blocks,
                                 (float)tally->bytes_variance, (float)tally->samples};
}

void growth_series_add(struct growth_series *sum, const struct growth_series *part);

static inline uint64_t growth_time_of_level(const struct growth_times *times, int level)
{
    return times->of_points[level * GROWTH_POINTS_PER_PERIOD];
}

bool growth_is_sustained(const struct growth_series *series, const struct growth_times *times);

// The level from which it rises: 0, unless it lay still at first.
int growth_onset(const struct growth_series *series);

// The standard deviation that chance gives to its change from the first level to the last.
double growth_noise(const struct growth_series *series);

// The rise from one level to a later one.
struct tally growth_between(const struct growth_series *series, int from, int to);

// The rise from the first period to the last.
static inline struct tally growth_rise(const struct growth_series *series)
{
    return growth_between(series, 0, GROWTH_PERIODS - 1);
}

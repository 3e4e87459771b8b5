#include "daemon/analysis/verdicts/growth.h"

#include <math.h>

enum { LAST_PERIOD = GROWTH_PERIODS - 1, THIRD = LAST_PERIOD / 3, END = GROWTH_PERIODS };

// Chance alone gives such a rise to about one stack in 30,000.
static const double LEAST_DEVIATIONS = 4;

// The last third of a series, and the last period of a steady one, must keep these shares of its
// pace.
static const double LEAST_PACE = 0.4;
static const double LEAST_FINAL_PACE = 0.15;

// From one level to the next, a series may lose this share of its whole rise, and its second
// half must stay above this share of it.
static const double DEEPEST_FALL = 0.25;
static const double LEAST_KEPT = 0.25;

// With this many samples in a rise, a period without one is no accident.
static const double PLENTY_OF_SAMPLES = 30;

static void add_level(struct growth_level *sum, const struct growth_level *part)
{
    sum->bytes += part->bytes;
    sum->blocks += part->blocks;
    sum->variance += part->variance;
    sum->samples += part->samples;
}

void growth_series_add(struct growth_series *sum, const struct growth_series *part)
{
    for (int i = 0; i < GROWTH_LEVELS; i++)
        add_level(&sum->levels[i], &part->levels[i]);
    add_level(&sum->born, &part->born);
}

static double rise_between(const struct growth_series *series, int first, int last)
{
    return (double)series->levels[last].bytes - series->levels[first].bytes;
}

static int count_rises(const struct growth_series *series, int first, int last)
{
    int count = 0;

    for (int i = first; i < last; i++)
        count += rise_between(series, i, i + 1) > 0;
    return count;
}

struct tally growth_rise(const struct growth_series *series)
{
    const struct growth_level *first = &series->levels[0];
    const struct growth_level *last = &series->levels[LAST_PERIOD];

    return (struct tally){
        .bytes = rise_between(series, 0, LAST_PERIOD),
        .blocks = (double)last->blocks - first->blocks,
        .bytes_variance =
            tally_change_variance(first->variance, last->variance, series->born.variance),
        .samples = (uint64_t)fmax(1, (double)last->samples - first->samples),
    };
}

// Even counted exactly, a queue's length wanders, as if its blocks came and went at random.
static double wandering(const struct growth_level *level)
{
    double bytes = level->bytes;
    return level->variance + (level->blocks > 0 ? bytes * bytes / level->blocks : 0);
}

static bool has_levelled_off(const struct growth_series *series)
{
    double earlier = rise_between(series, 0, 2 * THIRD) / 2;
    double step = rise_between(series, 0, LAST_PERIOD) / LAST_PERIOD;
    bool was_steady = count_rises(series, 0, LAST_PERIOD - 1) == LAST_PERIOD - 1 &&
                      (double)growth_rise(series).samples >= PLENTY_OF_SAMPLES;

    return rise_between(series, 2 * THIRD, LAST_PERIOD) < LEAST_PACE * earlier ||
           (was_steady && rise_between(series, LAST_PERIOD, END) < LEAST_FINAL_PACE * step);
}

// A sawtooth whose teeth are longer than a period can rise from third to third by chance.
static bool falls_back(const struct growth_series *series)
{
    double rise = rise_between(series, 0, LAST_PERIOD);

    for (int i = 1; i <= END; i++)
        if (-rise_between(series, i - 1, i) > DEEPEST_FALL * rise ||
            (i >= LAST_PERIOD / 2 && rise_between(series, 0, i) < LEAST_KEPT * rise))
            return true;
    return false;
}

static bool piles_up_blocks(const struct growth_series *series)
{
    double variance =
        tally_change_variance(wandering(&series->levels[0]),
                              wandering(&series->levels[LAST_PERIOD]), wandering(&series->born));

    for (int i = 0; i < LAST_PERIOD; i += THIRD)
        if (rise_between(series, i, i + THIRD) <= 0)
            return false;
    return rise_between(series, 0, LAST_PERIOD) >= LEAST_DEVIATIONS * sqrt(variance) &&
           !has_levelled_off(series) && !falls_back(series);
}

// An array that doubles has few blocks, and rises in steps that come further and further apart.
static bool enlarges_blocks(const struct growth_series *series)
{
    const struct growth_level *first = &series->levels[0];
    const struct growth_level *end = &series->levels[END];
    struct tally rise = growth_rise(series);

    for (int i = 0; i < END; i++)
        if (rise_between(series, i, i + 1) < 0)
            return false;
    return first->samples > 0 && end->samples <= first->samples && end->bytes >= 3 * first->bytes &&
           count_rises(series, 0, END) >= 2 && count_rises(series, 2 * THIRD, END) >= 1 &&
           rise.bytes > LEAST_DEVIATIONS * sqrt(rise.bytes_variance);
}

bool growth_is_sustained(const struct growth_series *series)
{
    return piles_up_blocks(series) || enlarges_blocks(series);
}

#include "daemon/analysis/verdicts/growth.h"

#include <math.h>

enum { LAST_PERIOD = GROWTH_PERIODS - 1, THIRD = LAST_PERIOD / 3, END = GROWTH_PERIODS };
enum { LAST_POINT = GROWTH_POINTS - 1 };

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

// A few blocks are evidence enough if together they are this large.
static const double FEWEST_LARGE_BLOCKS = 4;
static const double LEAST_LARGE_RISE = 1 << 20;

// A series that rises in steps may lose this share of its rise between any two points. Its steps
// must be spread over this share of the periods, and the later half must keep this share of the
// pace.
static const double DEEPEST_DIP = 0.2;
static const double LEAST_SPREAD = 0.25;
static const double LEAST_LATER_PACE = 0.45;

// Its last step may be this many times as long ago as the longest pause between two.
static const double LONGEST_REST = 1.25;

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
    for (int i = 0; i < GROWTH_POINTS; i++)
        sum->points[i] += part->points[i];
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

struct tally growth_between(const struct growth_series *series, int from, int to)
{
    const struct growth_level *first = &series->levels[from];
    const struct growth_level *last = &series->levels[to];

    return (struct tally){
        .bytes = rise_between(series, from, to),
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

static double noise_until(const struct growth_series *series, int level)
{
    return sqrt(tally_change_variance(wandering(&series->levels[0]),
                                      wandering(&series->levels[level]), wandering(&series->born)));
}

double growth_noise(const struct growth_series *series)
{
    return noise_until(series, LAST_PERIOD);
}

int growth_onset(const struct growth_series *series)
{
    int level = 0;

    while (level < LAST_PERIOD - 1 &&
           rise_between(series, 0, level + 1) < rise_between(series, 0, END) / 50)
        level++;
    return level;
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
    for (int i = 0; i < LAST_PERIOD; i += THIRD)
        if (rise_between(series, i, i + THIRD) <= 0)
            return false;
    return rise_between(series, 0, LAST_PERIOD) >= LEAST_DEVIATIONS * growth_noise(series) &&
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

// The most that it lost from one point to any later one.
static double deepest_dip(const struct growth_series *series)
{
    double highest = 0;
    double dip = 0;

    for (int i = 0; i < GROWTH_POINTS; i++) {
        highest = fmax(highest, series->points[i]);
        dip = fmax(dip, highest - series->points[i]);
    }
    return dip;
}

// A queue of large blocks can gain a few by chance, but then it frees some and seldom doubles.
static bool gains_large_blocks(const struct growth_series *series)
{
    struct tally rise = growth_between(series, 0, END);
    bool frees_none = series->born.blocks < rise.blocks + 1;

    return rise.blocks >= FEWEST_LARGE_BLOCKS && rise.bytes >= LEAST_LARGE_RISE &&
           rise.bytes >= LEAST_DEVIATIONS * sqrt(rise.bytes_variance) &&
           (frees_none || rise.bytes >= 2 * series->levels[0].bytes);
}

struct steps {
    int first, last; // the points that they lead to; 0 if there is no step
    double longest_pause;
};

static double time_between(const struct growth_times *times, int first, int last)
{
    return (double)(times->of_points[last] - times->of_points[first]);
}

// A step is a gain of more than `least` bytes since the step before.
static struct steps find_steps(const struct growth_series *series, const struct growth_times *times,
                               double least)
{
    struct steps steps = {0};

    for (int i = 1; i < GROWTH_POINTS; i++) {
        if (series->points[i] <= series->points[steps.last] + least)
            continue;
        if (steps.first)
            steps.longest_pause = fmax(steps.longest_pause, time_between(times, steps.last, i));
        else
            steps.first = i;
        steps.last = i;
    }
    return steps;
}

static bool keeps_pace(const struct growth_series *series, const struct growth_times *times,
                       int onset)
{
    int middle = onset + 1;

    while (time_between(times, onset, middle) < time_between(times, middle, LAST_POINT))
        middle++;
    double earlier = series->points[middle] - series->points[onset];
    double later = series->points[LAST_POINT] - series->points[middle];
    return later * time_between(times, onset, middle) >=
           LEAST_LATER_PACE * earlier * time_between(times, middle, LAST_POINT);
}

// A leak of few blocks, in bursts, or with a late start has periods with no rise. It differs from
// warm-up in that its next step is not overdue, and from a sawtooth in that it never falls far.
static bool rises_in_steps(const struct growth_series *series, const struct growth_times *times)
{
    double rise = (double)series->points[LAST_POINT] - series->points[0];
    double dip = deepest_dip(series);

    if (rise <= 0 || dip > DEEPEST_DIP * rise ||
        (rise < LEAST_DEVIATIONS * noise_until(series, END) && !gains_large_blocks(series)))
        return false;

    struct steps steps = find_steps(series, times, fmax(dip, rise / 50));
    double spread = time_between(times, steps.first, steps.last);
    bool has_three = steps.longest_pause < 0.75 * spread || series->points[0] >= rise / 4;

    return spread > LEAST_SPREAD * time_between(times, 0, LAST_POINT) && has_three &&
           time_between(times, steps.last, LAST_POINT) <= LONGEST_REST * steps.longest_pause &&
           keeps_pace(series, times, steps.first - 1);
}

bool growth_is_sustained(const struct growth_series *series, const struct growth_times *times)
{
    return piles_up_blocks(series) || enlarges_blocks(series) || rises_in_steps(series, times);
}

#include "daemon/analysis/verdicts/turnover.h"

#include <math.h>

// A track turns over if it freed this many old blocks for each that it gained.
static const double LEAST_OLD_FREES = 0.02;

// What an allocator may add to each block.
static const double BLOCK_OVERHEAD = 16;

static const double PAGE_BYTES = 4096;

// A track must make up this share of the growth for the growth to vouch for it.
static const double LEAST_SHARE = 0.05;

// Memory is flat if it moves by no more than this share, and these bytes.
static const double FLAT_SHARE = 0.02;
static const double FLAT_BYTES = 256 << 10;

// The risers among which real growth is sought.
enum circle {
    CIRCLE_ALL,
    CIRCLE_KEEPERS, // those that free no old blocks
    CIRCLE_FITTING, // the keepers that gained no more than there was growth
};

static struct tally gain_of(const struct riser *riser)
{
    return growth_rise(&riser->track->series);
}

// Lifetimes are of the whole run, so they may include what was freed at shutdown.
static bool frees_old_blocks(const struct riser *riser)
{
    const struct growth_series *series = &riser->track->series;
    struct tally gain = growth_between(series, 0, GROWTH_PERIODS);
    double freed = fmin(riser->track->old_frees, series->born.blocks - gain.blocks);

    return freed > 0 && freed >= LEAST_OLD_FREES * gain.blocks;
}

static bool is_in_circle(const struct riser *riser, enum circle circle, double growth)
{
    struct tally gain = gain_of(riser);

    if (circle == CIRCLE_ALL)
        return true;
    return !frees_old_blocks(riser) &&
           (circle == CIRCLE_KEEPERS || 0.9 * gain.bytes - 2 * sqrt(gain.bytes_variance) <= growth);
}

static struct tally gain_of_circle(const riser_list *risers, enum circle circle, double growth)
{
    struct tally sum = {0};

    array_for_each (riser, risers) {
        struct tally gain = gain_of(riser);
        if (is_in_circle(riser, circle, growth))
            tally_add(&sum, &gain);
    }
    return sum;
}

static double usual_memory(const struct tally *gain)
{
    return gain->bytes + BLOCK_OVERHEAD * fmax(gain->blocks, 0);
}

static double margin(const struct tally *gain, double variance)
{
    return 3 * sqrt(fmax(gain->bytes_variance + variance, 0));
}

// Supposes that the growth is all the circle's. A member has then grown if the others leave half of
// its gain or more, and not by chance. The more that a circle leaves out, the better it must
// account for the growth.
static void blame_circle(riser_list *risers, enum circle circle, double growth, double variance)
{
    static const double most_growth[] = {3, 1.25, 1.1};
    struct tally all = gain_of_circle(risers, circle, growth);

    if (growth > most_growth[circle] * (usual_memory(&all) + margin(&all, variance)))
        return;
    array_for_each (riser, risers) {
        struct tally own = gain_of(riser);
        struct tally others = {.bytes = all.bytes - own.bytes,
                               .blocks = all.blocks - own.blocks,
                               .bytes_variance = all.bytes_variance - own.bytes_variance};
        if (is_in_circle(riser, circle, growth) && own.bytes >= LEAST_SHARE * growth &&
            growth - usual_memory(&others) >= fmax(own.bytes / 2, margin(&others, variance)))
            riser->cause = RISE_GROWTH;
    }
}

static struct tally gain_of_growing(const riser_list *risers)
{
    struct tally sum = {0};

    array_for_each (riser, risers) {
        struct tally gain = gain_of(riser);
        if (riser->cause == RISE_GROWTH)
            tally_add(&sum, &gain);
    }
    return sum;
}

// The share of the risers' gain that the rest lost meanwhile. It is taken in each third, so that
// one large free does not excuse a steady leak. A loss far above the gain has some other cause.
static double share_replaced(const riser_list *risers, const struct growth_series *rest)
{
    double noise = growth_noise(rest);
    double replaced = 0;
    double gained = 0;

    for (int third = 0; third < 3; third++) {
        int from = third * (GROWTH_POINTS - 1) / 3;
        int to = (third + 1) * (GROWTH_POINTS - 1) / 3;
        double loss = (double)rest->points[from] - rest->points[to];
        double gain = 0;

        array_for_each (riser, risers)
            gain += (double)riser->track->series.points[to] - riser->track->series.points[from];
        gained += gain;
        if (loss <= 2 * gain + noise)
            replaced += fmin(loss, gain + noise);
    }
    return gained > 0 ? fmax(0, replaced / gained) : 0;
}

void turnover_judge_whole(riser_list *risers, const struct growth_series *rest)
{
    struct tally all = gain_of_circle(risers, CIRCLE_ALL, 0);
    struct tally kept = gain_of_circle(risers, CIRCLE_KEEPERS, 0);
    double replaced = all.bytes * share_replaced(risers, rest);
    double variance = growth_rise(rest).bytes_variance + all.bytes_variance - kept.bytes_variance;

    // Those that free old blocks are the first to be taken for replacements.
    double left = replaced - (all.bytes - kept.bytes);
    if (left < 2 * sqrt(fmax(variance, 0)))
        left = 0;

    array_for_each (riser, risers)
        if (gain_of(riser).bytes >= 2 * (frees_old_blocks(riser) ? replaced : left))
            riser->cause = RISE_GROWTH;
    blame_circle(risers, CIRCLE_FITTING, all.bytes - replaced, variance + kept.bytes_variance);

    double unexplained = all.bytes - replaced - gain_of_growing(risers).bytes;
    array_for_each (riser, risers)
        if (riser->cause != RISE_GROWTH && unexplained < gain_of(riser).bytes / 2)
            riser->cause = RISE_TURNOVER;
}

// A large block that is never filled takes only the page that the allocator writes its header in.
// If no other riser accounts for the growth, the one that fits it at a page a block has caused it.
static void blame_untouched(riser_list *risers, double growth)
{
    struct riser *suspect = NULL;

    array_for_each (riser, risers) {
        struct tally gain = gain_of(riser);
        double pages = gain.blocks * PAGE_BYTES;
        if (riser->cause == RISE_GROWTH)
            return;
        if (frees_old_blocks(riser) || pages >= gain.bytes / 2 || growth < pages * 0.75 ||
            growth > pages * 2.5)
            continue;
        if (suspect)
            return;
        suspect = riser;
    }
    if (suspect)
        suspect->cause = RISE_GROWTH;
}

bool turnover_memory_is_flat(const struct tracks *tracks)
{
    double before = tracks->memory.levels[0].bytes;
    double change = tracks->memory.levels[GROWTH_PERIODS].bytes - before;

    return before > 0 && fabs(change) <= FLAT_BYTES + FLAT_SHARE * before &&
           !growth_is_sustained(&tracks->memory, &tracks->times);
}

void turnover_judge_late(riser_list *risers, const struct tracks *tracks)
{
    // A heap's own word comes first, since its memory need not be the process's.
    bool by_capacity = tracks->capacity_rise > 0;
    double growth = tracks->capacity_rise;

    if (!by_capacity && !(tracks->memory.levels[0].bytes > 0))
        return;
    if (!by_capacity && !turnover_memory_is_flat(tracks))
        growth = growth_rise(&tracks->memory).bytes;
    if (by_capacity || growth_is_sustained(&tracks->memory, &tracks->times))
        for (enum circle circle = CIRCLE_ALL; circle <= CIRCLE_FITTING; circle++)
            blame_circle(risers, circle, growth, 0);
    if (!by_capacity && growth_is_sustained(&tracks->memory, &tracks->times))
        blame_untouched(risers, growth_rise(&tracks->memory).bytes);

    struct tally growing = gain_of_growing(risers);
    array_for_each (riser, risers) {
        bool frees = frees_old_blocks(riser);
        double unexplained =
            growth - (frees ? usual_memory(&growing) + margin(&growing, 0) : growing.bytes);
        struct tally gain = gain_of(riser);
        double least = frees ? gain.bytes : fmin(gain.bytes, gain.blocks * PAGE_BYTES);
        if (riser->cause != RISE_GROWTH && unexplained < least / 2)
            riser->cause = frees ? RISE_TURNOVER : RISE_WITHOUT_MEMORY;
    }
}

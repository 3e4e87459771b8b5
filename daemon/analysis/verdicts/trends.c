#include "daemon/analysis/verdicts/trends.h"

#include <math.h>
#include <sys/param.h>

#include "daemon/analysis/totals/ranking.h"
#include "daemon/analysis/verdicts/suspects.h"

enum {
    SHORT_BUCKETS = 3, // of lifetimes: those under 1 ms
    FEWEST_BLOCKS = 1000,
    FEWEST_SAMPLES = 5,
};

// A site must have this share of the short-lived blocks of the busiest.
static const double LEAST_SHARE = 0.01;

struct lifetimes {
    struct churn_site site;
    double buckets[SHORT_BUCKETS];
};

// Sizes are not recorded by lifetime, so the short-lived take their share of all the site's bytes.
static void add_lifetimes(struct lifetimes *sum, const struct site_totals *totals)
{
    const struct tally *allocated = &totals->allocated;
    double blocks = 0;

    for (int i = 0; i < SHORT_BUCKETS; i++) {
        sum->buckets[i] += totals->lifetimes[i];
        blocks += totals->lifetimes[i];
    }

    double share = fmin(1, blocks / allocated->blocks);
    struct tally part = {
        .bytes = share * allocated->bytes,
        .blocks = share * allocated->blocks,
        .bytes_variance = share * allocated->bytes_variance,
        .blocks_variance = share * allocated->blocks_variance,
        .samples = share > 0 ? (uint64_t)rint(share * (double)allocated->samples) : 0,
    };
    tally_add(&sum->site.short_lived, &part);
    sum->site.allocated_blocks += allocated->blocks;
}

static uint64_t median_lifetime(const struct lifetimes *lifetimes)
{
    uint64_t bound = 10000;
    double blocks = lifetimes->buckets[0];

    for (int i = 1; i < SHORT_BUCKETS && 2 * blocks < lifetimes->site.short_lived.blocks; i++) {
        blocks += lifetimes->buckets[i];
        bound *= 10;
    }
    return bound;
}

static bool churns(const struct churn_site *site)
{
    return site->short_lived.blocks >= FEWEST_BLOCKS &&
           site->short_lived.samples >= FEWEST_SAMPLES &&
           2 * site->short_lived.blocks >= site->allocated_blocks;
}

static int compare_churners(const void *left, const void *right)
{
    const struct churn_site *first = left;
    const struct churn_site *second = right;

    return order_by_amount(first->short_lived.blocks, second->short_lived.blocks, first->site,
                           second->site);
}

static void rank_churners(struct trends *trends)
{
    struct churn_site *sites = trends->churners.items;

    if (!sites)
        return;
    qsort(sites, trends->churners.count, sizeof *sites, compare_churners);
    while (sites[trends->churners.count - 1].short_lived.blocks <
           LEAST_SHARE * sites[0].short_lived.blocks)
        trends->churners.count--;
}

static bool has_short_lived(const struct profile *profile, const struct selected_heap *heap)
{
    double blocks = 0;

    array_for_each (part, &heap->parts)
        array_for_each (site, &part->sites)
            for (int i = 0; i < SHORT_BUCKETS; i++)
                blocks += profile->sites.items[*site].totals->lifetimes[i];
    return blocks > 0;
}

static void find_churn(struct trends *trends, const struct selected_heap *heap)
{
    const struct profile *profile = trends->tree.selection->profile;
    struct grouping grouping = {&trends->tree, CHURN_CALLERS};
    ARRAY(struct lifetimes) groups = {0};

    array_for_each (part, &heap->parts) {
        array_for_each (index, &part->sites) {
            const struct profile_site *site = &profile->sites.items[*index];
            if (!(site->totals->allocated.blocks > 0))
                continue;

            uint32_t node = call_tree_place(&trends->tree, site->node);
            uint32_t group = grouping_index(&grouping, node);
            if (group >= groups.count)
                array_push(&groups)->site = (struct churn_site){node, *index};
            add_lifetimes(&groups.items[group], site->totals);
        }
    }

    array_for_each (group, &groups) {
        struct churn_site *site = &group->site;
        if (!churns(site))
            continue;
        site->median_lifetime = median_lifetime(group);
        site->percent = percent_of(site->short_lived.blocks, heap->totals[METRIC_ALLOCATED].blocks);
        site->mean_size = site->short_lived.bytes / site->short_lived.blocks;
        *array_push(&trends->churners) = *site;
    }
    rank_churners(trends);
    array_free(&groups);
    grouping_free(&grouping);
}

void trends_make(struct trends *trends, const struct selection *selection,
                 const struct selected_heap *heap, uint32_t callers)
{
    *trends = (struct trends){.churn_basis = TREND_NO_DATA};
    call_tree_init_sites(&trends->tree, selection, 0, MAX(callers, CHURN_CALLERS));
    call_tree_begin(&trends->tree, heap->name);
    if (heap->lacks_frees) {
        trends->growth_basis = trends->churn_basis = TREND_NO_FREES;
        return;
    }
    suspects_find(trends, heap);

    // Lifetimes are kept only for the whole run.
    if (!(selection->profile->lacks & LACKS_HISTOGRAMS) && !selection->past) {
        trends->churn_basis = TREND_KNOWN;
        if (has_short_lived(selection->profile, heap))
            find_churn(trends, heap);
    }
}

void trends_free(struct trends *trends)
{
    call_tree_free(&trends->tree);
    array_free(&trends->suspects);
    array_free(&trends->turnover);
    array_free(&trends->undecided);
    array_free(&trends->churners);
}

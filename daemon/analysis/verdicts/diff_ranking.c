#include "daemon/analysis/verdicts/diff_ranking.h"

#include "daemon/analysis/select/numbering.h"
#include "daemon/base/memory.h"

static int compare_sites(const void *left, const void *right)
{
    const struct diff_site *first = left;
    const struct diff_site *second = right;

    if (first->is_noise != second->is_noise)
        return first->is_noise ? 1 : -1;
    return order_by_amount(fabs(change_amount(&first->change)),
                           fabs(change_amount(&second->change)),
                           (uint64_t)first->function << 32 | first->caller,
                           (uint64_t)second->function << 32 | second->caller);
}

static void add_row(struct diff_ranking *ranking, const struct diff_site *site, size_t limit)
{
    if (ranking->rows.count < limit) {
        *array_push(&ranking->rows) = *site;
    } else {
        change_add(&ranking->rest, &site->change);
        ranking->rest_count++;
    }
}

typedef ARRAY(struct diff_site) site_list;

// Those under a node, which may be the root, in order.
static site_list sites_under(const struct diff_heap *heap, uint32_t top)
{
    bool *is_under = memory_zeroed(heap->nodes.count, sizeof *is_under);
    struct numbering calls = {0};
    site_list sites = {0};

    for (size_t i = top + 1; i < heap->nodes.count; i++) {
        const struct diff_node *node = &heap->nodes.items[i];
        is_under[i] = node->parent == top || is_under[node->parent];
        if (!is_under[i] || change_is_empty(&node->self))
            continue;
        uint32_t function = heap->nodes.items[node->site].function;
        uint32_t caller = node->caller ? heap->nodes.items[node->caller].function : PROFILE_NONE;
        struct diff_site *site = numbered_item(&sites, numbering_of_pair(&calls, caller, function));
        site->heap = heap;
        site->function = function;
        site->caller = caller;
        change_add(&site->change, &node->self);
    }
    numbering_free(&calls);
    free(is_under);

    array_for_each (site, &sites)
        site->is_noise = diff_is_noise(heap, &site->change);
    if (sites.count)
        qsort(sites.items, sites.count, sizeof *sites.items, compare_sites);
    return sites;
}

// Frees the sites.
static void rank_by_direction(site_list *sites, size_t limit,
                              struct diff_ranking rankings[DIFF_DIRECTIONS])
{
    rankings[DIFF_GREW] = rankings[DIFF_SHRANK] = (struct diff_ranking){0};
    array_for_each (site, sites)
        if (fabs(change_amount(&site->change)) > 0)
            add_row(&rankings[change_amount(&site->change) > 0 ? DIFF_GREW : DIFF_SHRANK], site,
                    limit);
    array_free(sites);
}

void diff_rank(const struct diff_heap *heap, size_t limit,
               struct diff_ranking rankings[DIFF_DIRECTIONS])
{
    site_list sites = sites_under(heap, 0);

    rank_by_direction(&sites, limit, rankings);
}

void diff_rank_heaps(const struct diff *diff, size_t limit,
                     struct diff_ranking rankings[DIFF_DIRECTIONS])
{
    site_list sure = {0};

    array_for_each (heap, &diff->heaps) {
        site_list sites = heap->is_covered ? (site_list){0} : sites_under(heap, 0);
        array_for_each (site, &sites)
            if (!site->is_noise)
                *array_push(&sure) = *site;
        array_free(&sites);
    }
    if (sure.count)
        qsort(sure.items, sure.count, sizeof *sure.items, compare_sites);
    rank_by_direction(&sure, limit, rankings);
}

struct diff_ranking diff_rank_group(const struct diff_heap *heap, uint32_t group, size_t limit)
{
    site_list sites = sites_under(heap, group);
    struct diff_ranking ranking = {0};

    array_for_each (site, &sites)
        if (fabs(change_amount(&site->change)) > 0)
            add_row(&ranking, site, limit);
    array_free(&sites);
    return ranking;
}

static int compare_groups(const void *left, const void *right, void *heap)
{
    const struct diff_node *nodes = ((const struct diff_heap *)heap)->nodes.items;
    uint32_t first = *(const uint32_t *)left;
    uint32_t second = *(const uint32_t *)right;

    return order_by_amount(fabs(change_amount(&nodes[first].total)),
                           fabs(change_amount(&nodes[second].total)), first, second);
}

// A group's owners may have changed though its total has not.
diff_groups diff_changed_groups(const struct diff_heap *heap)
{
    const struct diff_node *nodes = heap->nodes.items;
    struct diff_call *calls = diff_prune(heap, 0);
    diff_groups groups = {0};

    for (uint32_t node = nodes[0].first_child; node; node = nodes[node].next_sibling)
        if (calls[node].moved > 0)
            *array_push(&groups) = node;
    free(calls);
    if (groups.count)
        qsort_r(groups.items, groups.count, sizeof *groups.items, compare_groups, (void *)heap);
    return groups;
}

flame diff_flame(const struct diff_heap *heap, double least_share)
{
    struct call_node *calls = memory_zeroed(heap->nodes.count, sizeof *calls);

    for (size_t i = heap->nodes.count; i-- > 0;) {
        const struct diff_node *node = &heap->nodes.items[i];
        calls[i].first_child = node->first_child;
        calls[i].next_sibling = node->next_sibling;
        calls[i].total.bytes += fmax(node->self.before, node->self.after);
        if (i > 0)
            calls[node->parent].total.bytes += calls[i].total.bytes;
    }

    flame boxes = calls[0].total.bytes > 0 ? flame_outline(calls, false, least_share) : (flame){0};
    free(calls);
    return boxes;
}

struct diff_call *diff_prune(const struct diff_heap *heap, double least_share)
{
    const struct diff_node *nodes = heap->nodes.items;
    struct diff_call *calls = memory_zeroed(heap->nodes.count, sizeof *calls);

    for (size_t i = heap->nodes.count - 1; i > 0; i--) {
        calls[i].moved += fabs(change_amount(&nodes[i].self));
        calls[nodes[i].parent].moved += calls[i].moved;
    }

    double least = least_share * fmax(calls[0].moved, 1);
    for (uint32_t i = 1; i < heap->nodes.count; i++)
        calls[i].kept = calls[i].moved < least ? calls[nodes[i].parent].kept : i;
    return calls;
}

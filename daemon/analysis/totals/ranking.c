#include "daemon/analysis/totals/ranking.h"

static const double MINOR_SHARE = 0.01;

uint32_t grouping_index(struct grouping *grouping, uint32_t node)
{
    const struct call_tree *tree = grouping->tree;
    bool is_whole = grouping->callers == WHOLE_STACKS;
    uint32_t chain = is_whole ? node : tree->nodes.items[node].frame;

    // Each step numbers the chain so far together with the next caller's name.
    for (uint32_t i = 0, caller = node; !is_whole && i < grouping->callers; i++) {
        caller = call_tree_caller(tree, caller);
        chain =
            numbering_of_pair(&grouping->chains, chain, call_tree_frame(tree, caller)->function);
    }

    uint32_t group = numbering_of(&grouping->groups, chain);
    if (group == grouping->nodes.count)
        *array_push(&grouping->nodes) = node;
    return group;
}

void grouping_free(struct grouping *grouping)
{
    array_free(&grouping->nodes);
    numbering_free(&grouping->chains);
    numbering_free(&grouping->groups);
}

static void add_to_row(struct ranking *ranking, size_t number, uint32_t id,
                       const struct tally *tally)
{
    if (number >= ranking->rows.count)
        array_push(&ranking->rows)->id = id;
    tally_add(&ranking->rows.items[number].tally, tally);
}

static int compare_rows(const void *left, const void *right, void *selection)
{
    const struct ranked *first = left;
    const struct ranked *second = right;

    return order_by_amount(selection_amount(selection, &first->tally),
                           selection_amount(selection, &second->tally), first->id, second->id);
}

static void sort_and_cut(struct ranking *ranking, const struct selection *selection, size_t limit)
{
    if (ranking->rows.count)
        qsort_r(ranking->rows.items, ranking->rows.count, sizeof(struct ranked), compare_rows,
                (void *)selection);
    for (size_t i = limit; i < ranking->rows.count; i++, ranking->rest_count++)
        tally_add(&ranking->rest, &ranking->rows.items[i].tally);
    ranking->rows.count -= ranking->rest_count;
}

// The node after this one in a walk of all that lies under `top`, or 0.
static uint32_t next_under(const struct call_tree *tree, uint32_t top, uint32_t node)
{
    const struct call_node *nodes = tree->nodes.items;

    if (nodes[node].first_child)
        return nodes[node].first_child;
    while (node != top && !nodes[node].next_sibling)
        node = nodes[node].parent;
    return node == top ? 0 : nodes[node].next_sibling;
}

struct ranking ranking_under(const struct call_tree *tree, uint32_t top, uint32_t callers,
                             size_t limit)
{
    struct ranking ranking = {0};
    struct grouping grouping = {tree, callers};

    for (uint32_t node = top ? top : next_under(tree, 0, 0); node;
         node = next_under(tree, top, node)) {
        struct tally self = call_tree_self(tree, node);
        if (selection_amount(tree->selection, &self) == 0)
            continue;

        // Each node is a different whole stack already.
        size_t number =
            callers == WHOLE_STACKS ? ranking.rows.count : grouping_index(&grouping, node);
        add_to_row(&ranking, number, node, &self);
    }

    grouping_free(&grouping);
    sort_and_cut(&ranking, tree->selection, limit);
    return ranking;
}

struct ranking ranking_of_stacks(struct call_tree *tree, const struct selected_heap *heap,
                                 enum metric metric, uint32_t callers, size_t limit)
{
    call_tree_build(tree, heap, metric);
    return ranking_under(tree, 0, callers, limit);
}

struct ranking ranking_of_tags(const struct selection *selection, const struct selected_heap *heap,
                               size_t limit)
{
    struct ranking ranking = {0};
    struct numbering tags = {0};

    for (size_t i = 0; i < selection_summed_parts(heap, heap->metric); i++) {
        array_for_each (site, &heap->parts.items[i].sites) {
            const struct tally *tally = selection_tally(selection, *site, heap->metric);
            uint32_t tag = selection->profile->sites.items[*site].tag;
            if (selection_amount(selection, tally) != 0)
                add_to_row(&ranking, numbering_of(&tags, tag), tag, tally);
        }
    }

    numbering_free(&tags);
    if (ranking.rows.count == 1 && ranking.rows.items[0].id == 0)
        ranking.rows.count = 0;
    sort_and_cut(&ranking, selection, limit);
    return ranking;
}

void ranking_drop_minor(struct ranking *ranking, const struct tally *whole)
{
    while (ranking->rows.count > 1 &&
           ranking->rows.items[ranking->rows.count - 1].tally.bytes < MINOR_SHARE * whole->bytes)
        ranking->rows.count--;
}

bool ranking_needs_live(const struct selected_heap *heap)
{
    double live = heap->totals[METRIC_LIVE].bytes;
    double peak = heap->totals[METRIC_PEAK].bytes;

    return live != peak && live >= MINOR_SHARE * peak;
}

#include "daemon/analysis/totals/ranking.h"

static uint64_t hash_group(const struct call_tree *tree, uint32_t node, uint32_t callers)
{
    uint64_t hash = hash_pair(tree->nodes.items[node].frame, 0);

    for (; callers > 0 && node; callers--) {
        node = call_tree_caller(tree, node);
        hash = hash_pair(hash, call_tree_frame(tree, node)->function);
    }
    return hash;
}

static bool same_group(const struct call_tree *tree, uint32_t first, uint32_t second,
                       uint32_t callers)
{
    if (tree->nodes.items[first].frame != tree->nodes.items[second].frame)
        return false;

    for (; callers > 0 && first != second; callers--) {
        first = call_tree_caller(tree, first);
        second = call_tree_caller(tree, second);
        if (call_tree_frame(tree, first)->function != call_tree_frame(tree, second)->function)
            return false;
    }
    return true;
}

uint32_t grouping_index(struct grouping *grouping, uint32_t node)
{
    const struct call_tree *tree = grouping->tree;
    bool is_whole = grouping->callers == RANKING_WHOLE_STACKS;
    uint64_t hash = is_whole ? hash_pair(node, 0) : hash_group(tree, node, grouping->callers);

    table_for_each_match (match, &grouping->index, hash) {
        const uint32_t *firsts = grouping->nodes.items;
        if (firsts && (is_whole ? firsts[match.index] == node
                                : same_group(tree, firsts[match.index], node, grouping->callers)))
            return match.index;
    }

    table_add(&grouping->index, hash, (uint32_t)grouping->nodes.count);
    *array_push(&grouping->nodes) = node;
    return (uint32_t)grouping->nodes.count - 1;
}

void grouping_free(struct grouping *grouping)
{
    array_free(&grouping->nodes);
    table_free(&grouping->index);
}

static struct ranked *group_of(ranking *groups, struct grouping *grouping, uint32_t node)
{
    // Each node is a different stack already.
    size_t index =
        grouping->callers == RANKING_WHOLE_STACKS ? groups->count : grouping_index(grouping, node);

    if (index >= groups->count)
        array_push(groups)->node = node;
    return &groups->items[index];
}

static int compare_groups(const void *left, const void *right)
{
    const struct ranked *first = left;
    const struct ranked *second = right;

    if (first->amount != second->amount)
        return first->amount > second->amount ? -1 : 1;
    return (first->node > second->node) - (first->node < second->node);
}

ranking ranking_make(const struct call_tree *tree, uint32_t callers)
{
    ranking groups = {0};
    struct grouping grouping = {tree, callers};

    for (uint32_t node = 1; node < tree->nodes.count; node++) {
        struct tally self = call_tree_self(tree, node);
        double amount = selection_amount(tree->selection, &self);
        if (amount == 0)
            continue;

        struct ranked *group = group_of(&groups, &grouping, node);
        tally_add(&group->tally, &self);
        group->amount += amount;
    }

    grouping_free(&grouping);
    if (groups.count)
        qsort(groups.items, groups.count, sizeof *groups.items, compare_groups);
    return groups;
}

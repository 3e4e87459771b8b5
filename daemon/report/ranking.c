#include "daemon/report/ranking.h"

static uint64_t hash_group(const struct call_tree *tree, uint32_t node, uint32_t callers)
{
    uint64_t hash = hash_pair(tree->nodes.items[node].frame, 0);

    for (; callers > 0 && node; callers--) {
        node = tree->nodes.items[node].parent;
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
        first = tree->nodes.items[first].parent;
        second = tree->nodes.items[second].parent;
        if (call_tree_frame(tree, first)->function != call_tree_frame(tree, second)->function)
            return false;
    }
    return true;
}

static struct ranked *group_of(ranking *groups, struct table *index, const struct call_tree *tree,
                               uint32_t node, uint32_t callers)
{
    // Each node is a different stack already.
    if (callers != RANKING_WHOLE_STACKS) {
        uint64_t hash = hash_group(tree, node, callers);
        table_for_each_match (match, index, hash)
            if (groups->items && same_group(tree, groups->items[match.index].node, node, callers))
                return &groups->items[match.index];
        table_add(index, hash, (uint32_t)groups->count);
    }

    struct ranked *group = array_push(groups);
    group->node = node;
    return group;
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
    struct table index = {0};

    for (uint32_t node = 1; node < tree->nodes.count; node++) {
        struct tally self = call_tree_self(tree, node);
        double amount = selection_amount(tree->selection, &self);
        if (amount == 0)
            continue;

        struct ranked *group = group_of(&groups, &index, tree, node, callers);
        tally_add(&group->tally, &self);
        group->amount += amount;
    }

    table_free(&index);
    if (groups.count)
        qsort(groups.items, groups.count, sizeof *groups.items, compare_groups);
    return groups;
}

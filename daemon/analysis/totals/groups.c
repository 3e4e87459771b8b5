#include "daemon/analysis/totals/groups.h"

#include <string.h>

static int compare_groups(const void *left, const void *right, void *selection)
{
    const struct group *first = left;
    const struct group *second = right;
    int order = order_by_amount(selection_amount(selection, &first->tally),
                                selection_amount(selection, &second->tally), 0, 0);

    return order ? order : strcmp(first->label, second->label);
}

void groups_make(struct groups *groups, const struct selection *selection, uint32_t callers,
                 size_t most_sites)
{
    struct call_tree *tree = &groups->tree;

    *groups = (struct groups){0};
    call_tree_init_sites(tree, selection, 0, callers);
    call_tree_build(tree, &selection->heaps.items[0], METRIC_LIVE);
    for (uint32_t node = tree->nodes.items[0].first_child; node;
         node = tree->nodes.items[node].next_sibling)
        *array_push(&groups->all) =
            (struct group){call_tree_function(tree, node)->name, tree->nodes.items[node].total,
                           ranking_under(tree, node, callers, most_sites)};
    if (groups->all.count)
        qsort_r(groups->all.items, groups->all.count, sizeof *groups->all.items, compare_groups,
                (void *)selection);
}

void groups_free(struct groups *groups)
{
    array_for_each (group, &groups->all)
        array_free(&group->sites.rows);
    array_free(&groups->all);
    call_tree_free(&groups->tree);
}

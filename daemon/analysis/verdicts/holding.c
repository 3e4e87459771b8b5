#include "daemon/analysis/verdicts/holding.h"

#include "daemon/analysis/select/numbering.h"
#include "daemon/analysis/select/scan_view.h"
#include "daemon/base/memory.h"

struct root_sum {
    const struct scan_row *row;
    double bytes;
};

void holdings_init(struct holdings *holdings, struct call_tree *tree, const struct heap_part *part)
{
    const struct selection *selection = tree->selection;
    const struct profile *profile = selection->profile;
    const struct profile_scan *scan = scan_at(profile, selection->query, part->heap->process);

    *holdings = (struct holdings){tree, scan};
    if (!scan)
        return;
    holdings->nodes = memory_zeroed(scan->rows.count + 1, sizeof *holdings->nodes);
    for (size_t i = 0; i < scan->rows.count; i++) {
        const struct profile_site *site = &profile->sites.items[scan->rows.items[i].site];
        if (&profile->heaps.items[site->heap] == part->heap &&
            filter_keeps(&selection->filter, site))
            holdings->nodes[i] = call_tree_place(tree, site->node);
    }
}

void holdings_free(struct holdings *holdings)
{
    free(holdings->nodes);
}

static bool belongs(const struct call_tree *tree, const struct track *track, uint32_t node)
{
    if (track->has_many_lines)
        node = call_tree_allocating_line(tree, node);
    if (track->stacks > 1)
        return node &&
               tree->nodes.items[node].frame == tree->nodes.items[track_line(tree, track)].frame;
    return node && node == track->node;
}

struct reach holdings_reach(const struct holdings *holdings, const struct track *track)
{
    ARRAY(struct root_sum) roots = {0};
    struct numbering names = {0};
    struct numbering numbers = {0};
    struct reach reach = {0};

    for (size_t i = 0; holdings->scan && i < holdings->scan->rows.count; i++) {
        const struct scan_row *row = &holdings->scan->rows.items[i];
        if (!belongs(holdings->tree, track, holdings->nodes[i]))
            continue;
        reach.bytes += row->tally.bytes;
        reach.lost += scan_row_is_lost(row) ? row->tally.bytes : 0;
        if (row->reachability != BLOCK_HELD)
            continue;

        uint32_t name = numbering_of_pair(&names, row->root_name, row->root_node);
        struct root_sum *sum =
            numbered_item(&roots, numbering_of_pair(&numbers, name, row->root_kind));
        *sum = (struct root_sum){row, sum->bytes + row->tally.bytes};
        if (sum->bytes > reach.held) {
            reach.root = row;
            reach.held = sum->bytes;
        }
    }
    numbering_free(&numbers);
    numbering_free(&names);
    array_free(&roots);
    return reach;
}

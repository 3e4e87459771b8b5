#include "daemon/analysis/verdicts/holding.h"

#include "daemon/analysis/select/numbering.h"
#include "daemon/analysis/select/scan_view.h"
#include "daemon/base/memory.h"

struct root_sum {
    const struct scan_row *row;
    double bytes;
};

struct row_place {
    uint32_t node; // 0 for a row of another heap
    uint64_t identity;
};

void holdings_init(struct holdings *holdings, struct call_tree *tree, const struct heap_part *part)
{
    const struct selection *selection = tree->selection;

    *holdings = (struct holdings){
        tree, scan_at(selection->profile, selection->query, part->heap->process), part};
}

void holdings_free(struct holdings *holdings)
{
    free(holdings->places);
}

static void place_rows(struct holdings *holdings)
{
    const struct selection *selection = holdings->tree->selection;
    const struct profile *profile = selection->profile;
    const struct profile_scan *scan = holdings->scan;

    holdings->places = memory_zeroed(scan->rows.count, sizeof *holdings->places);
    for (size_t i = 0; i < scan->rows.count; i++) {
        const struct profile_site *site = &profile->sites.items[scan->rows.items[i].site];
        if (&profile->heaps.items[site->heap] != holdings->part->heap ||
            !filter_keeps(&selection->filter, site))
            continue;
        struct placement placed = call_tree_identify(holdings->tree, site->node);
        holdings->places[i] = (struct row_place){placed.node, placed.identity};
    }
}

// `identity` is that of the track's stack.
static bool belongs(const struct call_tree *tree, const struct track *track, uint64_t identity,
                    struct row_place place)
{
    if (!place.node || track->stacks <= 1)
        return place.node && place.identity == identity;

    uint32_t line =
        track->has_many_lines ? call_tree_allocating_line(tree, place.node) : place.node;
    return tree->nodes.items[line].frame == tree->nodes.items[track_line(tree, track)].frame;
}

struct reach holdings_reach(struct holdings *holdings, const struct track *track)
{
    const struct profile_site *site = &holdings->tree->selection->profile->sites.items[track->site];
    uint64_t identity = call_tree_identify(holdings->tree, site->node).identity;
    ARRAY(struct root_sum) roots = {0};
    struct numbering names = {0};
    struct numbering numbers = {0};
    struct reach reach = {0};

    if (holdings->scan && !holdings->places)
        place_rows(holdings);
    for (size_t i = 0; holdings->scan && i < holdings->scan->rows.count; i++) {
        const struct scan_row *row = &holdings->scan->rows.items[i];
        if (!belongs(holdings->tree, track, identity, holdings->places[i]))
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

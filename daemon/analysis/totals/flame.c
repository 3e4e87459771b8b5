#include "daemon/analysis/totals/flame.h"

#include <math.h>

enum { SHARE_CLASSES = 64 };

struct layout {
    const struct call_node *nodes;
    bool in_blocks;
    double least_share;
    bool is_outline;
};

static double amount_of(const struct layout *layout, const struct tally *tally)
{
    return layout->in_blocks ? tally->blocks : tally->bytes;
}

static bool is_large(const struct layout *layout, const struct tally *part)
{
    const struct tally *whole = &layout->nodes[0].total;

    if (layout->is_outline)
        return amount_of(layout, part) >= layout->least_share * amount_of(layout, whole);
    return greater_share(part, whole) >= layout->least_share;
}

// The lowest power of two that at most `most_nodes` nodes reach with their share, or else 1.
static double affordable_share(const struct call_tree *tree, size_t most_nodes)
{
    size_t counts[SHARE_CLASSES] = {0};
    size_t kept = 0;

    for (uint32_t node = 0; node < tree->nodes.count; node++) {
        double share =
            fmin(greater_share(&tree->nodes.items[node].total, &tree->nodes.items[0].total), 1);
        if (share > 0 && -ilogb(share) < SHARE_CLASSES)
            counts[-ilogb(share)]++;
    }
    for (int halvings = 0; halvings < SHARE_CLASSES; halvings++) {
        kept += counts[halvings];
        if (kept > most_nodes && halvings > 0)
            return ldexp(1, 1 - halvings);
    }
    return 0;
}

static int compare_boxes(const void *left, const void *right, void *layout)
{
    const struct flame_box *first = left;
    const struct flame_box *second = right;

    if ((first->summed > 0) != (second->summed > 0))
        return first->summed ? -1 : 1;
    return order_by_amount(amount_of(layout, &second->total), amount_of(layout, &first->total),
                           second->node, first->node);
}

// Pushes a box's callees so that they pop from left to right.
static void push_callees(flame *pending, struct layout *layout, const struct flame_box *box)
{
    const struct call_node *nodes = layout->nodes;
    struct flame_box rest = {.node = PROFILE_NONE, .depth = box->depth + 1};
    size_t first = pending->count;

    for (uint32_t child = nodes[box->node].first_child; child; child = nodes[child].next_sibling) {
        if (is_large(layout, &nodes[child].total)) {
            *array_push(pending) =
                (struct flame_box){.node = child, .depth = rest.depth, .total = nodes[child].total};
        } else {
            tally_add(&rest.total, &nodes[child].total);
            rest.summed++;
        }
    }
    if (rest.summed && (!layout->is_outline || is_large(layout, &rest.total)))
        *array_push(pending) = rest;

    qsort_r(pending->items + first, pending->count - first, sizeof rest, compare_boxes, layout);
    double offset = box->offset;
    for (size_t i = pending->count; i-- > first;) {
        pending->items[i].is_first = i + 1 == pending->count;
        pending->items[i].is_last = i == first;
        pending->items[i].offset = offset;
        offset += amount_of(layout, &pending->items[i].total);
    }
}

static flame lay_out(struct layout layout)
{
    flame boxes = {0};
    flame pending = {0};

    *array_push(&pending) =
        (struct flame_box){.is_first = true, .is_last = true, .total = layout.nodes[0].total};
    while (pending.count) {
        struct flame_box box = pending.items[--pending.count];
        *array_push(&boxes) = box;
        if (!box.summed)
            push_callees(&pending, &layout, &box);
    }

    array_free(&pending);
    return boxes;
}

flame flame_make(const struct call_tree *tree, double least_share, size_t most_nodes)
{
    return lay_out((struct layout){tree->nodes.items, tree->selection->query->in_blocks,
                                   fmax(least_share, affordable_share(tree, most_nodes))});
}

flame flame_outline(const struct call_node *nodes, bool in_blocks, double least_share)
{
    return lay_out((struct layout){nodes, in_blocks, least_share, .is_outline = true});
}

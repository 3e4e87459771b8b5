#include "daemon/analysis/totals/flame.h"

#include <math.h>

#include "daemon/analysis/verdicts/wording.h"
#include "daemon/base/memory.h"

enum { SHARE_CLASSES = 64 };

static double share_of(const struct call_tree *tree, uint32_t node)
{
    const struct tally *whole = &tree->nodes.items[0].total;
    const struct tally *part = &tree->nodes.items[node].total;

    return fmax(whole->bytes > 0 ? part->bytes / whole->bytes : 0,
                whole->blocks > 0 ? part->blocks / whole->blocks : 0);
}

// The lowest power of two that at most `most_nodes` nodes reach with their share, or else 1.
static double affordable_share(const struct call_tree *tree, size_t most_nodes)
{
    size_t counts[SHARE_CLASSES] = {0};
    size_t kept = 0;

    for (uint32_t node = 0; node < tree->nodes.count; node++) {
        double share = fmin(share_of(tree, node), 1);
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

static int compare_boxes(const void *left, const void *right, void *selection)
{
    const struct flame_box *first = left;
    const struct flame_box *second = right;
    double difference =
        selection_amount(selection, &first->total) - selection_amount(selection, &second->total);

    if ((first->summed > 0) != (second->summed > 0))
        return first->summed ? -1 : 1;
    if (difference != 0)
        return difference < 0 ? -1 : 1;
    return (first->node < second->node) - (first->node > second->node);
}

// Pushes a box's callees so that they pop from left to right.
static void push_callees(flame *pending, const struct call_tree *tree, const struct flame_box *box,
                         double least_share)
{
    const struct call_node *nodes = tree->nodes.items;
    struct flame_box rest = {.node = PROFILE_NONE, .depth = box->depth + 1};
    size_t first = pending->count;

    for (uint32_t child = nodes[box->node].first_child; child; child = nodes[child].next_sibling) {
        if (share_of(tree, child) >= least_share) {
            *array_push(pending) =
                (struct flame_box){.node = child, .depth = rest.depth, .total = nodes[child].total};
        } else {
            tally_add(&rest.total, &nodes[child].total);
            rest.summed++;
        }
    }
    if (rest.summed)
        *array_push(pending) = rest;

    qsort_r(pending->items + first, pending->count - first, sizeof rest, compare_boxes,
            (void *)tree->selection);
    double offset = box->offset;
    for (size_t i = pending->count; i-- > first;) {
        pending->items[i].offset = offset;
        offset += selection_amount(tree->selection, &pending->items[i].total);
    }
}

flame flame_make(const struct call_tree *tree, double least_share, size_t most_nodes)
{
    flame boxes = {0};
    flame pending = {0};

    least_share = fmax(least_share, affordable_share(tree, most_nodes));
    array_push(&pending)->total = tree->nodes.items[0].total;
    while (pending.count) {
        struct flame_box box = pending.items[--pending.count];
        *array_push(&boxes) = box;
        if (!box.summed)
            push_callees(&pending, tree, &box, least_share);
    }

    array_free(&pending);
    return boxes;
}

char *flame_label(const struct call_tree *tree, const struct flame_box *box)
{
    if (box->summed)
        return memory_format("[%s small call%s]", units_count(box->summed).text,
                             wording_plural(box->summed));

    const char *name = call_tree_function(tree, box->node)->short_name;
    if (box->node == 0 && tree->has_process_roots)
        return memory_format("%s: each process at its own peak", name);
    return memory_copy_text(name);
}

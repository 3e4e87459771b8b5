// A diff as a flamegraph. Each stack is as wide as the larger of its two amounts, so that what
// vanished is seen too. Red grew and blue shrank, the more deeply the larger the share.
#include <math.h>

#include "daemon/analysis/verdicts/wording.h"
#include "daemon/base/escape.h"
#include "daemon/base/memory.h"
#include "daemon/report/svg/picture.h"
#include "daemon/report/svg/svg.h"

enum { UNCHANGED = 0xd5dae0, GROWN = 0xf4694f, SHRUNK = 0x5b9fe6, PALEST = 0xf1efed };

struct placed {
    uint32_t node, depth;
    double left, width;
};

typedef ARRAY(struct placed) placed_stack;

// The caller frees the widths.
static double *measure(const struct diff_heap *heap)
{
    double *widths = memory_zeroed(heap->nodes.count, sizeof *widths);

    for (size_t i = heap->nodes.count - 1; i > 0; i--) {
        const struct diff_node *node = &heap->nodes.items[i];
        widths[i] += fmax(node->self.before, node->self.after);
        widths[node->parent] += widths[i];
    }
    return widths;
}

static uint32_t colour_of(const struct diff_heap *heap, const struct change *change)
{
    double amount = change_amount(change);
    uint32_t deepest = amount > 0 ? GROWN : SHRUNK;
    uint32_t colour = 0;

    if (amount == 0 || diff_is_noise(heap, change))
        return UNCHANGED;

    double strength = 0.25 + 0.75 * fmin(1, fabs(amount) / fmax(change->before, change->after));
    for (int shift = 0; shift < 24; shift += 8) {
        double pale = (PALEST >> shift) & 0xff;
        colour |= (uint32_t)lrint(pale + strength * (((deepest >> shift) & 0xff) - pale)) << shift;
    }
    return colour;
}

// "+1.00 MiB ±80.0 KiB (2.00 MiB → 3.00 MiB)". The caller frees it.
static char *describe(const struct diff *diff, const struct diff_heap *heap,
                      const struct change *change)
{
    bool in_blocks = diff->after->query->in_blocks;
    double margin = diff_margin(heap, change);

    return memory_format(
        "%s%s%s (%s → %s)%s", wording_change(change_amount(change), in_blocks).text,
        margin > 0 ? " ±" : "", margin > 0 ? wording_number(margin, in_blocks).text : "",
        wording_number(change->before, in_blocks).text,
        wording_number(change->after, in_blocks).text,
        diff_is_noise(heap, change) ? ", within the sampling error" : "");
}

static void write_box(struct picture *picture, const struct diff *diff,
                      const struct diff_heap *heap, const struct placed *box)
{
    const struct diff_node *node = &heap->nodes.items[box->node];
    const struct diff_function *function = &diff->functions.items[node->function];
    char *figures = describe(diff, heap, &node->total);

    picture_begin_box(picture);
    escape_write(picture->stream, ESCAPE_MARKUP, function->name);
    fprintf(picture->stream, "\n%s", figures);
    picture_end_box(picture,
                    &(struct picture_box){box->depth, box->left, box->width, function->short_name,
                                          colour_of(heap, &node->total)});
    free(figures);
}

static int compare_widths(const void *left, const void *right)
{
    const struct placed *first = left;
    const struct placed *second = right;

    if (first->width != second->width)
        return first->width < second->width ? -1 : 1;
    return (first->node < second->node) - (first->node > second->node);
}

static void push_callees(placed_stack *pending, const struct diff_heap *heap, const double *widths,
                         struct placed caller)
{
    const struct diff_node *nodes = heap->nodes.items;
    size_t first = pending->count;

    for (uint32_t child = nodes[caller.node].first_child; child; child = nodes[child].next_sibling)
        if (widths[child] >= PICTURE_LEAST_SHARE * widths[0])
            *array_push(pending) =
                (struct placed){child, caller.depth + 1, 0, widths[child] / widths[0]};

    qsort(pending->items + first, pending->count - first, sizeof caller, compare_widths);
    for (size_t i = pending->count; i-- > first;) {
        pending->items[i].left = caller.left;
        caller.left += pending->items[i].width;
    }
}

static void write_heap(struct picture *picture, const struct diff *diff,
                       const struct diff_heap *heap)
{
    double *widths = measure(heap);
    placed_stack pending = {0};

    picture_write_heading(picture, wording_join(memory_format("%s:", heap->name), " ",
                                                describe(diff, heap, &heap->nodes.items[0].total)));
    picture_write_note(picture, diff_describe_heap(diff, heap));

    if (widths[0] > 0)
        array_push(&pending)->width = 1;
    while (pending.count) {
        struct placed box = pending.items[--pending.count];
        write_box(picture, diff, heap, &box);
        push_callees(&pending, heap, widths, box);
    }
    picture_end_graph(picture);

    array_free(&pending);
    free(widths);
}

int svg_write_diff(FILE *stream, const struct diff *diff)
{
    struct picture picture;
    char *title = memory_format("%s → %s", diff->before_name, diff->after_name);

    int result = picture_open(&picture, title);
    free(title);
    if (result < 0)
        return result;

    picture_write_note(&picture,
                       wording_join(diff_describe(diff), " · ",
                                    memory_copy_text("red grew, blue shrank, and grey is unchanged "
                                                     "or within the sampling error")));
    picture_write_notices(&picture, &diff->notices);
    array_for_each (heap, &diff->heaps)
        write_heap(&picture, diff, heap);
    return picture_close(&picture, stream);
}

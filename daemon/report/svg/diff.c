// A diff as a flamegraph. Red grew and blue shrank, the more deeply the larger the share.
#include <math.h>

#include "daemon/analysis/verdicts/diff_ranking.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/report/shared/wording.h"
#include "daemon/report/svg/picture.h"
#include "daemon/report/svg/svg.h"

enum { UNCHANGED = 0xd5dae0, GROWN = 0xf4694f, SHRUNK = 0x5b9fe6, PALEST = 0xf1efed };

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

static void write_heap(struct picture *picture, const struct diff *diff,
                       const struct diff_heap *heap)
{
    flame boxes = diff_flame(heap, PICTURE_LEAST_SHARE);
    char *total = describe(diff, heap, &heap->nodes.items[0].total);

    picture_write_heading(picture, memory_format("%s: %s", heap->name, total));
    picture_write_note(picture, wording_diff_heap(diff, heap));

    array_for_each (box, &boxes) {
        if (box->summed)
            continue;
        const struct diff_node *node = &heap->nodes.items[box->node];
        const struct diff_function *function = &diff->functions.items[node->function];
        double whole = boxes.items[0].total.bytes;
        picture_write_box(
            picture, (struct picture_box){box->depth, box->offset / whole, box->total.bytes / whole,
                                          function->short_name, colour_of(heap, &node->total),
                                          function->name, describe(diff, heap, &node->total)});
    }
    picture_end_graph(picture);

    array_free(&boxes);
    free(total);
}

int svg_write_diff(FILE *stream, const struct diff *diff)
{
    struct picture picture;
    char *title = memory_format("%s → %s", diff->before_name, diff->after_name);
    char *note = wording_diff(diff);

    picture_open(&picture, title);
    free(title);
    phrase_add(&note, " · ",
               "red grew, blue shrank, and grey is unchanged or within the sampling error");
    picture_write_note(&picture, note);
    picture_write_notices(&picture, diff_notices(diff));
    array_for_each (heap, &diff->heaps)
        if (!heap->is_covered)
            write_heap(&picture, diff, heap);
    picture_close(&picture, stream);
    return 0;
}

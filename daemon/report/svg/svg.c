// The flamegraph as a picture: one graph for each heap, callers above callees.
#include <string.h>

#include "daemon/analysis/totals/flame.h"
#include "daemon/analysis/verdicts/wording.h"
#include "daemon/base/escape.h"
#include "daemon/base/memory.h"
#include "daemon/report/svg/picture.h"
#include "daemon/report/svg/svg.h"

struct drawing {
    struct picture picture;
    struct call_tree tree;
};

static void write_title(const struct drawing *drawing, const struct selected_heap *heap,
                        const struct flame_box *box, const char *label)
{
    const struct selection *selection = drawing->tree.selection;
    const struct call_tree *tree = &drawing->tree;
    bool in_blocks = selection->query->in_blocks;
    bool is_code = !box->summed && box->depth > 0;
    FILE *stream = drawing->picture.stream;

    escape_write(stream, ESCAPE_MARKUP,
                 is_code ? call_tree_function(tree, box->node)->name : label);
    if (is_code && call_tree_frame(tree, box->node)->is_inlined)
        fputs(" (inlined)", stream);

    // A box that spans processes would add their peaks.
    if (!tree->has_process_roots || (box->depth > 0 && !(box->summed && box->depth == 1))) {
        fprintf(stream, "\n%s ", wording_amount(&box->total, in_blocks).text);
        escape_write(stream, ESCAPE_MARKUP,
                     wording_uncertainty(selection, heap, &box->total, in_blocks).text);
        fprintf(stream, " · %s", wording_amount(&box->total, !in_blocks).text);
    }
    if (!tree->has_process_roots)
        fprintf(stream, " · %.1f%%",
                100 * selection_amount(selection, &box->total) /
                    selection_amount(selection, &tree->nodes.items[0].total));
}

// Warm for code, with a shade that follows the name; grey for what is not code.
static uint32_t colour_of(const struct call_tree *tree, const struct flame_box *box,
                          const char *label)
{
    uint64_t hash = hash_bytes(label, strlen(label));
    uint32_t warmth = hash % 80;

    if (box->summed || box->depth <= tree->has_process_roots)
        return 0xd5dae0;
    return (244 + warmth / 10) << 16 | (140 + warmth) << 8 | (92 + (uint32_t)((hash >> 8) % 36));
}

static void write_graph(struct drawing *drawing, const struct selected_heap *heap)
{
    struct call_tree *tree = &drawing->tree;

    call_tree_build(tree, heap, tree->selection->metric);
    double whole = selection_amount(tree->selection, &tree->nodes.items[0].total);
    if (whole <= 0)
        return;

    flame boxes = flame_make(tree, PICTURE_LEAST_SHARE, PICTURE_MOST_BOXES);
    array_for_each (box, &boxes) {
        double width = selection_amount(tree->selection, &box->total) / whole;
        if (width < PICTURE_LEAST_SHARE)
            continue;

        char *label = flame_label(tree, box);
        picture_begin_box(&drawing->picture);
        write_title(drawing, heap, box, label);
        picture_end_box(&drawing->picture,
                        &(struct picture_box){box->depth, box->offset / whole, width, label,
                                              colour_of(tree, box, label)});
        free(label);
    }
    picture_end_graph(&drawing->picture);
    array_free(&boxes);
}

static void write_heap(struct drawing *drawing, const struct selected_heap *heap)
{
    const struct selection *selection = drawing->tree.selection;
    struct picture *picture = &drawing->picture;
    const struct tally *total = &heap->totals[selection->metric];
    bool in_blocks = selection->query->in_blocks;
    char *when = wording_metric(selection, selection->metric);
    char *sampling = wording_sampling(heap);
    char *peak = wording_peak(selection, heap);
    bool shows_peak = selection->metric == METRIC_PEAK && *peak;
    struct units_text uncertainty = wording_uncertainty(selection, heap, total, in_blocks);
    notice_list notices = {0};

    picture_write_heading(picture, memory_format("%s: %s %s", heap->name,
                                                 wording_amount(total, in_blocks).text, when));
    picture_write_note(picture,
                       memory_format("%s%s%s%s%s", uncertainty.text, *uncertainty.text ? " · " : "",
                                     sampling, shows_peak ? " · " : "", shows_peak ? peak : ""));
    notices_of_heap(&notices, selection, heap);
    picture_write_notices(picture, &notices);
    notices_free(&notices);
    write_graph(drawing, heap);

    free(when);
    free(sampling);
    free(peak);
}

int svg_write(FILE *stream, const struct selection *selection)
{
    struct drawing drawing;
    notice_list notices = {0};

    int result = picture_open(&drawing.picture, wording_subject(selection));
    if (result < 0)
        return result;

    picture_write_note(&drawing.picture, wording_circumstances(selection));
    notices_of_profile(&notices, selection);
    picture_write_notices(&drawing.picture, &notices);
    notices_free(&notices);

    call_tree_init(&drawing.tree, selection, 0);
    array_for_each (heap, &selection->heaps)
        write_heap(&drawing, heap);
    call_tree_free(&drawing.tree);
    return picture_close(&drawing.picture, stream);
}

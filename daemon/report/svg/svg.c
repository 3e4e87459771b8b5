// The flamegraph as a picture: one graph for each heap, callers above callees.
#include <string.h>

#include "daemon/analysis/totals/flame.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/report/shared/wording.h"
#include "daemon/report/svg/picture.h"
#include "daemon/report/svg/svg.h"

// The caller frees it.
static char *label_of(const struct call_tree *tree, const struct flame_box *box)
{
    if (box->summed)
        return memory_format("[%s small call%s]", units_count(box->summed).text,
                             phrase_plural(box->summed));

    bool spans_processes = box->node == 0 && tree->has_process_roots;
    return memory_format("%s%s", call_tree_function(tree, box->node)->short_name,
                         spans_processes ? ": each process at its own peak" : "");
}

// The caller frees them.
static char *figures_of(const struct call_tree *tree, const struct selected_heap *heap,
                        const struct flame_box *box)
{
    const struct selection *selection = tree->selection;
    bool in_blocks = selection->query->in_blocks;

    // A box that spans processes would add their peaks.
    if (tree->has_process_roots && box->depth <= (box->summed > 0))
        return memory_copy_text("");

    char *text = memory_format("%s %s", wording_amount(&box->total, in_blocks).text,
                               wording_uncertainty(selection, heap, &box->total, in_blocks).text);
    if (!selection_is_resident(selection))
        phrase_add(&text, " · ", "%s", wording_amount(&box->total, !in_blocks).text);
    if (!tree->has_process_roots)
        phrase_add(&text, " · ", "%.1f%%",
                   percent_of(selection_amount(selection, &box->total),
                              selection_amount(selection, &tree->nodes.items[0].total)));
    return text;
}

// Warm for code, with a shade that follows the name; blue for labels, and grey for the rest.
static uint32_t colour_of(const struct call_tree *tree, const struct flame_box *box,
                          const char *label)
{
    uint64_t hash = hash_bytes(label, strlen(label));
    uint32_t warmth = hash % 80;

    if (box->summed || box->depth <= tree->has_process_roots)
        return 0xd5dae0;
    if (call_tree_frame(tree, box->node)->kind == FRAME_LABEL)
        return box->depth == 1 ? 0xa9c4e4 : 0xcbdbee;
    return (244 + warmth / 10) << 16 | (140 + warmth) << 8 | (92 + (uint32_t)((hash >> 8) % 36));
}

static void write_graph(struct picture *picture, struct call_tree *tree,
                        const struct selected_heap *heap)
{
    call_tree_build(tree, heap, heap->metric);
    double whole = selection_amount(tree->selection, &tree->nodes.items[0].total);
    if (whole <= 0)
        return;

    flame boxes = flame_make(tree, PICTURE_LEAST_SHARE, PICTURE_MOST_BOXES);
    array_for_each (box, &boxes) {
        double width = selection_amount(tree->selection, &box->total) / whole;
        if (width < PICTURE_LEAST_SHARE)
            continue;

        char *label = label_of(tree, box);
        bool is_code = !box->summed && box->depth > 0;
        picture_write_box(picture, (struct picture_box){
                                       box->depth, box->offset / whole, width, label,
                                       colour_of(tree, box, label),
                                       is_code ? call_tree_function(tree, box->node)->name : label,
                                       figures_of(tree, heap, box),
                                       is_code && call_tree_frame(tree, box->node)->is_inlined});
        free(label);
    }
    picture_end_graph(picture);
    array_free(&boxes);
}

static void write_heading(struct picture *picture, const struct selection *selection,
                          const struct selected_heap *heap)
{
    const struct tally *total = &heap->totals[heap->metric];
    bool in_blocks = selection->query->in_blocks;
    char *when =
        selection->derived ? wording_derived(selection) : wording_metric(selection, heap->metric);
    char *sampling = wording_sampling(heap);
    char *peak = wording_peak(selection, heap);
    char *note = memory_copy_text(wording_uncertainty(selection, heap, total, in_blocks).text);

    picture_write_heading(picture, memory_format("%s: %s %s", heap->name,
                                                 wording_amount(total, in_blocks).text, when));
    phrase_add(&note, " · ", "%s", sampling);
    if (heap->metric == METRIC_PEAK && *peak)
        phrase_add(&note, " · ", "%s", peak);
    picture_write_note(picture, note);
    picture_write_notices(picture, notices_of_heap(selection, heap));

    free(when);
    free(sampling);
    free(peak);
}

int svg_write(FILE *stream, const struct selection *selection)
{
    struct picture picture;
    struct call_tree tree;

    picture_open(&picture, wording_subject(selection));
    picture_write_note(&picture, wording_circumstances(selection));
    picture_write_notices(&picture, notices_of_profile(selection));

    call_tree_init(&tree, selection, 0);
    array_for_each (heap, &selection->heaps) {
        if (heap->is_covered)
            continue;
        write_heading(&picture, selection, heap);
        write_graph(&picture, &tree, heap);
    }
    call_tree_free(&tree);
    picture_close(&picture, stream);
    return 0;
}

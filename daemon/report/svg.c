// The flamegraph as a picture, with no script: one graph for each heap, callers above callees.
// Pointing at a box shows its title.
#include <errno.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/report/escape.h"
#include "daemon/report/flame.h"
#include "daemon/report/formats.h"
#include "daemon/report/notices.h"
#include "daemon/report/wording.h"

enum {
    WIDTH = 1200,
    MARGIN = 16,
    GRAPH_WIDTH = WIDTH - 2 * MARGIN,
    ROW = 19,
    LINE = 19,
    PADDING = 4,
    LONGEST_TITLE = 110,
    LINE_BYTES = 165,
    MOST_BOXES = 20000,
};

static const double CHARACTER_WIDTH = 6.7;
static const double NARROWEST_BOX = 0.5;

static const char STYLE[] =
    "text{font:13px system-ui,sans-serif;fill:#59636e}"
    ".title{font-size:17px;font-weight:600;fill:#1f2328}"
    ".heap{font-size:14px;font-weight:600;fill:#1f2328}"
    ".warning{fill:#a33c00;font-weight:600}"
    "g text{font:11px ui-monospace,Menlo,'DejaVu Sans Mono',monospace;fill:#231a10}"
    "g:hover rect{stroke:#1f2328}";

struct picture {
    FILE *stream;
    const struct selection *selection;
    struct call_tree tree;
    size_t height; // so far
};

static void write_line(struct picture *picture, const char *class, const char *text, size_t limit)
{
    picture->height += LINE;
    fprintf(picture->stream, "<text class=\"%s\" x=\"%d\" y=\"%zu\">", class, MARGIN,
            picture->height - PADDING);
    escape_write_clipped(picture->stream, ESCAPE_MARKUP, text, limit);
    fputs("</text>\n", picture->stream);
}

// Writes a text over as many lines as it needs, and frees it.
static void write_paragraph(struct picture *picture, const char *class, char *text)
{
    char *line = text;

    for (char *space; strlen(line) > LINE_BYTES && (space = memrchr(line, ' ', LINE_BYTES));) {
        *space = '\0';
        write_line(picture, class, line, SIZE_MAX);
        line = space + 1;
    }
    if (*line)
        write_line(picture, class, line, SIZE_MAX);
    free(text);
}

static void write_notices(struct picture *picture, notice_list *notices)
{
    array_for_each (notice, notices)
        write_paragraph(picture, notice_kind(notice),
                        memory_format("%s: %s", notice_kind(notice), notice->text));
    notices_free(notices);
}

static void write_title(const struct picture *picture, const struct selected_heap *heap,
                        const struct flame_box *box, const char *label)
{
    const struct selection *selection = picture->selection;
    const struct call_tree *tree = &picture->tree;
    bool in_blocks = selection->query->in_blocks;
    bool is_code = !box->summed && box->depth > 0;
    FILE *stream = picture->stream;

    fputs("<title>", stream);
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
    fputs("</title>", stream);
}

// Warm for code, with a shade that follows the name; grey for what is not code.
static void write_fill(const struct picture *picture, const struct flame_box *box,
                       const char *label)
{
    uint64_t hash = hash_bytes(label, strlen(label));
    unsigned warmth = hash % 80;

    if (box->summed || box->depth <= picture->tree.has_process_roots)
        fputs("#d5dae0", picture->stream);
    else
        fprintf(picture->stream, "#%02x%02x%02x", 244 + warmth / 10, 140 + warmth,
                92 + (unsigned)((hash >> 8) % 36));
}

static void write_box(const struct picture *picture, const struct selected_heap *heap,
                      const struct flame_box *box, double left, double width)
{
    size_t top = picture->height + (size_t)box->depth * ROW;
    double room = (width - 2 * PADDING) / CHARACTER_WIDTH;
    char *label = flame_label(&picture->tree, box);
    FILE *stream = picture->stream;

    fputs("<g>", stream);
    write_title(picture, heap, box, label);
    fprintf(stream, "<rect x=\"%.1f\" y=\"%zu\" width=\"%.1f\" height=\"%d\" rx=\"2\" fill=\"",
            left, top, width > 2 ? width - 1 : width, ROW - 1);
    write_fill(picture, box, label);
    fputs("\"/>", stream);
    if (room >= 3) {
        fprintf(stream, "<text x=\"%.1f\" y=\"%zu\">", left + PADDING, top + ROW - 6);
        escape_write_clipped(stream, ESCAPE_MARKUP, label, (size_t)room);
        fputs("</text>", stream);
    }
    fputs("</g>\n", stream);
    free(label);
}

static void write_graph(struct picture *picture, const struct selected_heap *heap)
{
    const struct selection *selection = picture->selection;
    uint32_t deepest = 0;

    call_tree_build(&picture->tree, heap, selection->metric);
    double whole = selection_amount(selection, &picture->tree.nodes.items[0].total);
    if (whole <= 0)
        return;

    flame boxes = flame_make(&picture->tree, NARROWEST_BOX / GRAPH_WIDTH, MOST_BOXES);
    picture->height += PADDING;
    array_for_each (box, &boxes) {
        double width = GRAPH_WIDTH * selection_amount(selection, &box->total) / whole;
        if (width < NARROWEST_BOX)
            continue;
        write_box(picture, heap, box, MARGIN + GRAPH_WIDTH * box->offset / whole, width);
        deepest = box->depth > deepest ? box->depth : deepest;
    }
    picture->height += ((size_t)deepest + 1) * ROW;
    array_free(&boxes);
}

static void write_heap(struct picture *picture, const struct selected_heap *heap)
{
    const struct selection *selection = picture->selection;
    const struct tally *total = &heap->totals[selection->metric];
    bool in_blocks = selection->query->in_blocks;
    char *when = wording_metric(selection, selection->metric);
    char *sampling = wording_sampling(heap);
    char *peak = wording_peak(selection, heap);
    bool shows_peak = selection->metric == METRIC_PEAK && *peak;
    struct units_text uncertainty = wording_uncertainty(selection, heap, total, in_blocks);
    notice_list notices = {0};

    picture->height += MARGIN;
    write_paragraph(
        picture, "heap",
        memory_format("%s: %s %s", heap->name, wording_amount(total, in_blocks).text, when));
    write_paragraph(picture, "note",
                    memory_format("%s%s%s%s%s", uncertainty.text, *uncertainty.text ? " · " : "",
                                  sampling, shows_peak ? " · " : "", shows_peak ? peak : ""));
    notices_of_heap(&notices, selection, heap);
    write_notices(picture, &notices);
    write_graph(picture, heap);

    free(when);
    free(sampling);
    free(peak);
}

static void write_body(struct picture *picture)
{
    notice_list notices = {0};

    picture->height = MARGIN;
    write_line(picture, "title", wording_subject(picture->selection), LONGEST_TITLE);
    picture->height += PADDING;
    write_paragraph(picture, "note", wording_circumstances(picture->selection));
    notices_of_profile(&notices, picture->selection);
    write_notices(picture, &notices);

    call_tree_init(&picture->tree, picture->selection, 0);
    array_for_each (heap, &picture->selection->heaps)
        write_heap(picture, heap);
    call_tree_free(&picture->tree);
    picture->height += MARGIN;
}

int svg_write(FILE *stream, const struct selection *selection)
{
    // The height comes first in the file, and is known last.
    char *body = NULL;
    size_t size = 0;
    struct picture picture = {open_memstream(&body, &size), selection};

    if (!picture.stream)
        return -ENOMEM;
    write_body(&picture);
    bool failed = ferror(picture.stream);
    if (fclose(picture.stream) != 0 || failed) {
        free(body);
        return -ENOMEM;
    }

    fprintf(stream,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" "
            "viewBox=\"0 0 %d %zu\">\n<style>%s</style>\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
            WIDTH, picture.height, WIDTH, picture.height, STYLE);
    fwrite(body, 1, size, stream);
    fputs("</svg>\n", stream);
    free(body);
    return 0;
}

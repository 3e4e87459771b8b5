// The flamegraph as one page that needs nothing else: the files of viewer/, and the selection as
// JSON. viewer/data.js describes that JSON.
#include <math.h>

#include "daemon/report/escape.h"
#include "daemon/report/flame.h"
#include "daemon/report/formats.h"
#include "daemon/report/notices.h"
#include "daemon/report/viewer/files.h"
#include "daemon/report/wording.h"

// The nodes kept for one metric, shared among the heaps. This bounds the size of the page.
enum { MOST_NODES = 40000, FEWEST_NODES_PER_HEAP = 2000 };

enum { SUMMED = -1 };

struct page {
    FILE *stream;
    const struct selection *selection;
    struct call_tree tree;
    ARRAY(uint32_t) frames;  // those that the page uses
    ARRAY(uint32_t) numbers; // of each frame of the tree: its place among those, plus one
};

static void write_string(const struct page *page, const char *before, const char *text)
{
    fprintf(page->stream, "%s\"", before);
    escape_write(page->stream, ESCAPE_JSON, text);
    fputc('"', page->stream);
}

static void write_and_free(const struct page *page, const char *before, char *text)
{
    write_string(page, before, text);
    free(text);
}

static const char *boolean(bool value)
{
    return value ? "true" : "false";
}

static void write_notices(const struct page *page, notice_list *notices)
{
    fputs(",\"notices\":[", page->stream);
    array_for_each (notice, notices) {
        write_string(page, notice == notices->items ? "{\"text\":" : ",{\"text\":", notice->text);
        fprintf(page->stream, ",\"isLoss\":%s}", boolean(notice->is_loss));
    }
    fputc(']', page->stream);
    notices_free(notices);
}

static long frame_number(struct page *page, uint32_t frame)
{
    if (frame >= page->numbers.count)
        array_extend(&page->numbers, frame + 1 - page->numbers.count);
    if (page->numbers.items[frame] == 0) {
        *array_push(&page->frames) = frame;
        page->numbers.items[frame] = (uint32_t)page->frames.count;
    }
    return (long)page->numbers.items[frame] - 1;
}

// JSON has no way to write what a damaged file may hold in place of a number.
static double finite_or_zero(double value)
{
    return isfinite(value) ? value : 0;
}

static void write_box(struct page *page, const struct flame_box *box)
{
    const struct call_node *node = box->summed ? NULL : &page->tree.nodes.items[box->node];
    uint32_t detail = box->summed;

    if (node && !node->has_many_lines)
        detail = call_tree_frame(&page->tree, box->node)->line;
    fprintf(page->stream, "%u,%ld,%u,%.0f,%.10g,%.0f,%.3g", box->depth,
            node ? frame_number(page, node->frame) : SUMMED, detail,
            finite_or_zero(box->total.bytes), finite_or_zero(rint(box->total.blocks * 100) / 100),
            finite_or_zero(sqrt(box->total.bytes_variance)),
            finite_or_zero(sqrt(box->total.blocks_variance)));
}

static void write_headline(const struct page *page, const struct selected_heap *heap,
                           enum metric metric, bool in_blocks)
{
    const struct tally *total = &heap->totals[metric];

    fprintf(page->stream, ",\"%s\":", in_blocks ? "blocks" : "bytes");
    write_string(page, "{\"amount\":", wording_amount(total, in_blocks).text);
    write_string(page, ",\"uncertainty\":",
                 wording_uncertainty(page->selection, heap, total, in_blocks).text);
    fputc('}', page->stream);
}

static void write_graph(struct page *page, const struct selected_heap *heap, enum metric metric)
{
    size_t most_nodes = MOST_NODES / page->selection->heaps.count;

    call_tree_build(&page->tree, heap, metric);
    flame boxes = flame_make(
        &page->tree, 0, most_nodes > FEWEST_NODES_PER_HEAP ? most_nodes : FEWEST_NODES_PER_HEAP);

    write_string(page, "{\"metric\":", metric_name(metric));
    write_and_free(page, ",\"when\":", wording_metric(page->selection, metric));
    if (metric == METRIC_PEAK)
        write_and_free(page, ",\"remark\":", wording_peak(page->selection, heap));
    write_headline(page, heap, metric, false);
    write_headline(page, heap, metric, true);
    fprintf(page->stream, ",\"hasProcessRoots\":%s,\"boxes\":[",
            boolean(page->tree.has_process_roots));
    array_for_each (box, &boxes) {
        if (box != boxes.items)
            fputc(',', page->stream);
        write_box(page, box);
    }
    fputs("]}", page->stream);
    array_free(&boxes);
}

static void write_heap(struct page *page, const struct selected_heap *heap)
{
    notice_list notices = {0};
    const char *separator = "";

    write_string(page, "{\"name\":", heap->name);
    write_and_free(page, ",\"sampling\":", wording_sampling(heap));
    notices_of_heap(&notices, page->selection, heap);
    write_notices(page, &notices);

    fputs(",\"graphs\":[", page->stream);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (metric != page->selection->metric && !selection_has(page->selection, metric))
            continue;
        fputs(separator, page->stream);
        write_graph(page, heap, metric);
        separator = ",\n";
    }
    fputs("]}", page->stream);
}

// Names, files and modules repeat from frame to frame, so each is written once.
static void write_frames(const struct page *page)
{
    const struct profile *profile = page->selection->profile;
    const struct frames *frames = &page->tree.frames;
    struct profile *texts = profile_create();

    fputs(",\n\"frames\":[", page->stream);
    array_for_each (index, &page->frames) {
        const struct frame *frame = &frames->frames.items[*index];
        const struct function *function = frames_function(frames, *index);
        uint32_t name = profile_string(texts, function->name);
        uint32_t short_name = profile_string(texts, function->short_name);
        uint32_t module = profile_string(texts, profile_text(profile, frame->module));
        uint32_t file = profile_string(texts, profile_text(profile, frame->file));
        fprintf(page->stream, "%s[%u,%u,%u,%u,%u]", index == page->frames.items ? "" : ",", name,
                short_name, module, file, frame->is_inlined);
    }

    fputs("],\n\"strings\":[", page->stream);
    array_for_each (text, &texts->strings)
        write_string(page, text == texts->strings.items ? "" : ",", *text);
    fputc(']', page->stream);
    profile_destroy(texts);
}

static void write_data(struct page *page)
{
    const struct selection *selection = page->selection;
    notice_list notices = {0};

    write_string(page, "{\"subject\":", wording_subject(selection));
    write_and_free(page, ",\"circumstances\":", wording_circumstances(selection));
    write_string(page, ",\"metric\":", metric_name(selection->metric));
    write_string(page, ",\"unit\":", selection->query->in_blocks ? "blocks" : "bytes");
    notices_of_profile(&notices, selection);
    write_notices(page, &notices);

    fputs(",\"heaps\":[", page->stream);
    array_for_each (heap, &selection->heaps) {
        fputs(heap == selection->heaps.items ? "\n" : ",\n", page->stream);
        write_heap(page, heap);
    }
    fputc(']', page->stream);
    write_frames(page);
    fputc('}', page->stream);
}

int html_write(FILE *stream, const struct selection *selection)
{
    struct page page = {stream, selection};

    fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
          "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
          "img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
          "<link rel=\"icon\" href=\"data:,\">\n<title>",
          stream);
    escape_write(stream, ESCAPE_MARKUP, wording_subject(selection));
    fprintf(stream, " – heaptap</title>\n<style>\n%s</style>\n</head>\n<body>\n%s", VIEWER_STYLE,
            VIEWER_BODY);

    fputs("<script id=\"data\" type=\"application/json\">", stream);
    call_tree_init(&page.tree, selection, 0);
    write_data(&page);
    call_tree_free(&page.tree);
    array_free(&page.frames);
    array_free(&page.numbers);

    fprintf(stream, "</script>\n<script>\n%s</script>\n</body>\n</html>\n", VIEWER_SCRIPT);
    return 0;
}

#include "daemon/report/html/answers.h"

#include <string.h>

#include "daemon/analysis/totals/ranking.h"
#include "daemon/analysis/verdicts/trends.h"
#include "daemon/analysis/verdicts/wording.h"
#include "daemon/base/memory.h"
#include "daemon/report/html/document.h"

enum { MOST_ANSWERS = 3, CALLERS = 2 };

struct answer {
    uint32_t node;
    bool has_many_callers; // those of `node` are only some of them
    char *figure, *detail;
    uint64_t from, to; // the times that it compares, if it does
    double share;      // how long a bar to draw
};

static char *describe_place(const struct call_tree *tree, uint32_t node)
{
    const struct frame *frame = call_tree_frame(tree, node);
    const char *file = basename(profile_text(tree->selection->profile, frame->file));

    return *file && frame->line ? memory_format("%s:%u", file, frame->line)
                                : memory_copy_text(file);
}

// The answer's function and those of its nearest callers. The full names are a path to zoom into,
// so they stop where a caller is not the next frame.
static void write_functions(FILE *stream, const struct call_tree *tree, const struct answer *answer,
                            bool is_short)
{
    size_t callers = answer->has_many_callers ? 0 : CALLERS;
    uint32_t node = answer->node;

    fputc('[', stream);
    for (size_t i = 0; i <= callers && node; i++) {
        const struct function *function = call_tree_function(tree, node);
        uint32_t caller = call_tree_caller(tree, node);

        html_string(stream, html_comma(i), is_short ? function->short_name : function->name);
        node = is_short || caller == tree->nodes.items[node].parent ? caller : 0;
    }
    fputc(']', stream);
}

// Frees the answer's texts.
static void write_answer(FILE *stream, const struct call_tree *tree, size_t index,
                         struct answer answer)
{
    fprintf(stream, "%s{\"names\":", html_comma(index));
    write_functions(stream, tree, &answer, false);
    fputs(",\"labels\":", stream);
    write_functions(stream, tree, &answer, true);
    html_string_and_free(stream, ",\"figure\":", answer.figure);
    html_string_and_free(stream, ",\"detail\":", answer.detail);
    html_amount(stream, ",\"share\":", answer.share);
    html_time(stream, ",\"from\":", answer.from);
    html_time(stream, ",\"to\":", answer.to);
    html_string_and_free(stream, ",\"place\":", describe_place(tree, answer.node));
    fputc('}', stream);
}

static void end_list(FILE *stream, size_t count, const char *why_none)
{
    if (count > MOST_ANSWERS)
        html_string_and_free(
            stream, "],\"remark\":",
            memory_format("top %d of %s", MOST_ANSWERS, units_count((double)count).text));
    else
        html_string(stream, "],\"remark\":", count ? "" : why_none);
    fputc('}', stream);
}

static void write_holders(FILE *stream, const struct selection *selection,
                          const struct selected_heap *heap)
{
    enum metric metric = selection_has(selection, METRIC_PEAK) ? METRIC_PEAK : selection->metric;
    bool in_blocks = selection->query->in_blocks;
    struct call_tree tree;

    call_tree_init(&tree, selection, CALL_TREE_BY_LINE | CALL_TREE_HIGHEST_PEAK);
    call_tree_build(&tree, heap, metric);
    ranking rows = ranking_make(&tree, CALLERS);

    fputs("\"peak\":{\"rows\":[", stream);
    for (size_t i = 0; i < rows.count && i < MOST_ANSWERS; i++) {
        const struct ranked *row = &rows.items[i];
        double share = row->amount / selection_amount(selection, &heap->totals[metric]);
        struct units_text doubt = wording_uncertainty(selection, heap, &row->tally, in_blocks);
        struct answer answer = {
            .node = row->node,
            .figure = memory_copy_text(wording_amount(&row->tally, in_blocks).text),
            .detail =
                memory_format("%s%s%.1f%%", doubt.text, *doubt.text ? " · " : "", 100 * share),
            .share = share,
        };
        write_answer(stream, &tree, i, answer);
    }
    end_list(stream, rows.count, "none: no block was seen");

    array_free(&rows);
    call_tree_free(&tree);
}

static void write_suspects(FILE *stream, const struct trends *trends)
{
    fputs(",\"growth\":{\"rows\":[", stream);
    for (size_t i = 0; i < trends->suspects.count && i < MOST_ANSWERS; i++) {
        const struct leak_suspect *suspect = &trends->suspects.items[i];
        struct answer answer = {
            .node = suspect->node,
            .has_many_callers = suspect->stacks > 1,
            .figure = memory_copy_text(wording_rate(suspect->rate).text),
            .detail = memory_format("%s → %s%s", units_bytes(suspect->points[0]).text,
                                    units_bytes(suspect->points[TREND_POINTS - 1]).text,
                                    suspect->is_freed_later ? ", then freed" : ""),
            .from = suspect->from,
            .to = suspect->to,
            .share = suspect->rate / trends->suspects.items[0].rate,
        };
        write_answer(stream, &trends->tree, i, answer);
    }
    end_list(stream, trends->suspects.count, trends_why_no_suspects(trends));
}

static void write_churners(FILE *stream, const struct trends *trends,
                           const struct selected_heap *heap)
{
    fputs(",\"churn\":{\"rows\":[", stream);
    for (size_t i = 0; i < trends->churners.count && i < MOST_ANSWERS; i++) {
        const struct churn_site *churner = &trends->churners.items[i];
        uint64_t microseconds = churner->median_lifetime / 1000;
        struct answer answer = {
            .node = churner->node,
            .figure = memory_copy_text(wording_amount(&churner->short_lived, true).text),
            .detail = microseconds < 1000
                          ? memory_format("most under %u µs", (unsigned)microseconds)
                          : memory_copy_text("most under 1 ms"),
            .share = churner->short_lived.blocks / heap->totals[METRIC_ALLOCATED].blocks,
        };
        write_answer(stream, &trends->tree, i, answer);
    }
    end_list(stream, trends->churners.count, trends_why_no_churn(trends));
}

void html_answers_write(FILE *stream, const struct selection *selection,
                        const struct selected_heap *heap)
{
    struct trends trends;

    fputs(",\"answers\":{", stream);
    write_holders(stream, selection, heap);

    trends_make(&trends, selection, heap);
    write_suspects(stream, &trends);
    write_churners(stream, &trends, heap);
    trends_free(&trends);
    fputc('}', stream);
}

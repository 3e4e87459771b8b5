// A page's first screen: the top sites, the leak suspects and the churn.
#include "daemon/analysis/totals/ranking.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/report/html/parts.h"
#include "daemon/report/shared/growth_wording.h"
#include "daemon/report/shared/leak_wording.h"
#include "daemon/report/shared/wording.h"

enum { MOST_ANSWERS = 3, CALLERS = 2 };

struct answer {
    uint32_t node;
    bool has_many_callers; // those of `node` are only some of them
    char *figure, *detail;
    uint64_t from, to; // the times that it compares, if it does
    double share;      // how long a bar to draw
};

// The answer's function and those of its nearest callers. The full names are a path to zoom into,
// so they stop where a caller is not the next frame.
static void write_functions(struct json_writer *json, const struct call_tree *tree,
                            const struct answer *answer, bool is_short)
{
    size_t callers = answer->has_many_callers ? 0 : CALLERS;
    uint32_t node = answer->node;

    json_open(json, is_short ? "labels" : "names", '[');
    for (size_t i = 0; i <= callers && node; i++) {
        const struct function *function = call_tree_function(tree, node);
        uint32_t caller = call_tree_caller(tree, node);

        json_put_text(json, NULL, is_short ? function->short_name : function->name);
        node = is_short || caller == tree->nodes.items[node].parent ? caller : 0;
    }
    json_close(json, ']');
}

// Frees the answer's texts.
static void write_answer(struct json_writer *json, const struct call_tree *tree,
                         struct answer answer)
{
    json_open(json, NULL, '{');
    write_functions(json, tree, &answer, false);
    write_functions(json, tree, &answer, true);
    json_put_and_free(json, "figure", answer.figure);
    json_put_and_free(json, "detail", answer.detail);
    json_put_rounded(json, "share", answer.share);
    html_put_time(json, "from", answer.from);
    html_put_time(json, "to", answer.to);
    json_put_and_free(json, "place",
                      call_tree_frame(tree, answer.node)->file
                          ? wording_place(&tree->frames, tree->nodes.items[answer.node].frame, true)
                          : memory_copy_text(""));
    json_close(json, '}');
}

// Frees the explanation, which may be NULL.
static void begin_list(struct json_writer *json, const char *key, char *explanation)
{
    json_open(json, key, '{');
    if (explanation)
        json_put_and_free(json, "explanation", explanation);
    json_open(json, "rows", '[');
}

static void end_list(struct json_writer *json, size_t count, const char *why_none)
{
    json_close(json, ']');
    if (count > MOST_ANSWERS)
        json_put_and_free(
            json, "remark",
            memory_format("top %d of %s", MOST_ANSWERS, units_count((double)count).text));
    else
        json_put_text(json, "remark", count ? "" : why_none);
    json_close(json, '}');
}

static void write_holders(struct json_writer *json, const struct selection *selection,
                          const struct selected_heap *heap)
{
    enum metric metric =
        selection_heap_has(selection, heap, METRIC_PEAK) ? METRIC_PEAK : heap->metric;
    bool in_blocks = selection->query->in_blocks;
    struct call_tree tree;

    call_tree_init(&tree, selection, CALL_TREE_OF_SITES | CALL_TREE_HIGHEST_PEAK);
    struct ranking ranking = ranking_of_stacks(&tree, heap, metric, CALLERS, MOST_ANSWERS);

    begin_list(json, "peak", NULL);
    array_for_each (row, &ranking.rows) {
        double percent = percent_of(selection_amount(selection, &row->tally),
                                    selection_amount(selection, &heap->totals[metric]));
        struct units_text error = wording_uncertainty(selection, heap, &row->tally, in_blocks);
        struct answer answer = {
            .node = row->id,
            .figure = memory_copy_text(wording_amount(&row->tally, in_blocks).text),
            .detail = memory_format("%s%s%.1f%%", error.text, *error.text ? " · " : "", percent),
            .share = percent / 100,
        };
        write_answer(json, &tree, answer);
    }
    end_list(json, ranking.rows.count + ranking.rest_count, "none: no block was seen");

    array_free(&ranking.rows);
    call_tree_free(&tree);
}

static void write_suspects(struct json_writer *json, const struct trends *trends)
{
    char *why_none = wording_no_suspects(trends);

    begin_list(json, "growth", wording_turnover(trends));
    for (size_t i = 0; i < trends->suspects.count && i < MOST_ANSWERS; i++) {
        const struct leak_suspect *suspect = &trends->suspects.items[i];
        struct answer answer = {
            .node = suspect->node,
            .has_many_callers = suspect->has_many_callers,
            .figure = memory_copy_text(wording_rate(suspect->rate).text),
            .detail = memory_format("%s → %s%s", units_bytes(suspect->points[suspect->onset]).text,
                                    units_bytes(suspect->points[GROWTH_LEVELS - 1]).text,
                                    suspect->is_freed_later ? ", then freed" : ""),
            .from = suspect->from,
            .to = suspect->to,
            .share = suspect->rate / trends->suspects.items[0].rate,
        };
        char *reach = wording_reach(trends->tree.selection->profile, &suspect->reach);
        if (*reach)
            phrase_add(&answer.detail, " · ", "%s", reach);
        free(reach);
        write_answer(json, &trends->tree, answer);
    }
    end_list(json, trends->suspects.count, why_none);
    free(why_none);
}

static void write_churners(struct json_writer *json, const struct trends *trends)
{
    begin_list(json, "churn", NULL);
    for (size_t i = 0; i < trends->churners.count && i < MOST_ANSWERS; i++) {
        const struct churn_site *churner = &trends->churners.items[i];
        struct answer answer = {
            .node = churner->node,
            .figure = memory_copy_text(wording_amount(&churner->short_lived, true).text),
            .detail = memory_format("most under %s", wording_lifetime(churner->median_lifetime)),
            .share = churner->percent / 100,
        };
        write_answer(json, &trends->tree, answer);
    }
    end_list(json, trends->churners.count, wording_no_churn(trends));
}

void html_put_answers(struct json_writer *json, const struct selection *selection,
                      const struct selected_heap *heap)
{
    struct trends trends;

    json_open(json, "answers", '{');
    write_holders(json, selection, heap);

    trends_make(&trends, selection, heap);
    write_suspects(json, &trends);
    write_churners(json, &trends);
    trends_free(&trends);
    json_close(json, '}');
}

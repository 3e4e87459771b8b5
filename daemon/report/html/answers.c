// A page's first screen: the answers with which the text report opens.
#include "daemon/analysis/verdicts/answers.h"

#include "daemon/analysis/verdicts/resident.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/report/html/parts.h"
#include "daemon/report/shared/answer_wording.h"
#include "daemon/report/shared/growth_wording.h"
#include "daemon/report/shared/leak_wording.h"
#include "daemon/report/shared/wording.h"

static void put_share(struct json_writer *json, double percent)
{
    json_put_and_free(json, "percent", memory_format("%.1f%%", percent));
    json_put_rounded(json, "share", percent / 100);
}

static void put_amount(struct json_writer *json, const struct answer *answer,
                       const struct answer_row *row)
{
    const struct selected_heap *heap = row->heap;
    bool is_most = answer->question == QUESTION_MOST;

    json_put_text(json, "figure", units_bytes(row->tally.bytes).text);
    json_put_text(json, "error",
                  wording_uncertainty(answer->selection, heap, &row->tally, false).text);
    put_share(json, percent_of(row->tally.bytes, row->whole.bytes));
    json_put_text(json, "metric", wording_metric_for_more(answer));
    if (answer->question == QUESTION_ALLOCATED)
        json_put_text(json, "detail", "this heap's frees are not known");
    if (is_most && heap->metric == METRIC_PEAK && heap->parts.count > 1)
        json_put_whole(json, "process", heap->parts.items[0].heap->process);
}

// A rate read from snapshots is not exact, even where the bytes are.
static void put_suspect(struct json_writer *json, const struct answer *answer,
                        const struct answer_row *row)
{
    const struct selection *selection = answer->selection;
    const struct leak_suspect *suspect = &row->suspect;
    struct units_text error = wording_uncertainty(selection, row->heap, &suspect->growth, false);
    char *detail = wording_reach(selection->profile, &suspect->reach);
    char *course = wording_course(row->heap, suspect);

    phrase_add(&detail, " · ", "%s", course);
    free(course);
    json_put_text(json, "figure", wording_rate(suspect->rate).text);
    json_put_text(json, "error", row->heap->is_sampled ? error.text : "");
    json_put_rounded(json, "share", suspect->rate / answer->rows.items[0].suspect.rate);
    json_put_and_free(json, "detail", detail);
    json_put_text(json, "metric", metric_name(METRIC_LIVE));
    json_put_whole(json, "processCount", suspect->processes);
    html_put_time(json, "from", suspect->from);
    html_put_time(json, "to", suspect->to);
    if (row->heap->parts.count > 1)
        json_put_whole(json, "process",
                       (uint64_t)(suspect->process - selection->profile->processes.items));
}

static void put_churner(struct json_writer *json, const struct answer *answer,
                        const struct answer_row *row)
{
    const struct tally *blocks = &row->churn.short_lived;

    json_put_text(json, "figure", units_count(blocks->blocks).text);
    json_put_text(json, "error",
                  wording_uncertainty(answer->selection, row->heap, blocks, true).text);
    put_share(json, row->churn.percent);
    json_put_and_free(json, "hint", wording_churn(&row->churn));
    json_put_text(json, "metric", metric_name(METRIC_ALLOCATED));
    json_put_text(json, "unit", "blocks");
}

static void put_row(struct json_writer *json, const struct answer *answer,
                    const struct answer_row *row)
{
    json_open(json, NULL, '{');
    if (answer->question == QUESTION_GROWTH)
        put_suspect(json, answer, row);
    else if (answer->question == QUESTION_CHURN)
        put_churner(json, answer, row);
    else
        put_amount(json, answer, row);
    if (!answer->selection->derived)
        json_put_whole(json, "heap", (uint64_t)(row->heap - answer->selection->heaps.items));
    html_open_pick(json, &row->site, row->suspect.has_many_callers ? 0 : SHOWN_CALLERS);
    json_close(json, '}');
    json_close(json, '}');
}

// The heaps of an answer may nest, so it has a total only if its rows are all of one.
static void put_scope(struct json_writer *json, const struct answer *answer)
{
    const struct answer_row *first = answer->rows.items;
    bool is_of_one_heap = true;

    array_for_each (row, &answer->rows)
        is_of_one_heap &= row->heap == first->heap;

    if (answer->question == QUESTION_LEAKED) {
        json_put_and_free(json, "figure", wording_scan_total(answer->selection));
        json_put_and_free(json, "scope", wording_scan(answer->selection));
    } else if (answer->question == QUESTION_GROWTH) {
        json_put_text(json, "scope", "live bytes that keep rising");
    } else if (answer->question == QUESTION_CHURN) {
        json_put_text(json, "scope", "blocks freed within 1 ms");
    } else if (is_of_one_heap) {
        json_put_and_free(
            json, "scope",
            memory_format("%s in %s", units_bytes(first->whole.bytes).text, first->heap->name));
    }
}

static void put_answer(struct json_writer *json, const struct answers *answers,
                       const struct answer *answer)
{
    static const char *const ids[QUESTION_COUNT] = {
        [QUESTION_LEAKED] = "leaked",           [QUESTION_GROWTH] = "growth",
        [QUESTION_NEVER_FREED] = "never-freed", [QUESTION_MOST] = "most",
        [QUESTION_ALLOCATED] = "allocated",     [QUESTION_CHURN] = "churn",
    };

    json_open(json, NULL, '{');
    json_put_text(json, "id", ids[answer->question]);
    json_put_and_free(json, "title", wording_question(answer));
    put_scope(json, answer);
    json_open(json, "rows", '[');
    array_for_each (row, &answer->rows)
        put_row(json, answer, row);
    json_close(json, ']');
    json_put_whole(json, "more", answer->more);

    json_open(json, "remarks", '[');
    if (answer->question == QUESTION_GROWTH && answers->undecided) {
        if (answer->rows.count == 0)
            json_put_and_free(json, NULL, wording_no_suspects(answers->undecided));
        json_put_and_free(json, NULL, wording_turnover(answers->undecided));
    }
    json_close(json, ']');
    if (answer->question == QUESTION_LEAKED)
        html_put_notices(json, notices_of_derivation(answer->selection), false);
    json_close(json, '}');
}

// Answers are ranked by bytes, whichever unit the rest of the page opens with.
shown_sites html_put_answers(struct json_writer *json, const struct selection *selection)
{
    struct query query = *selection->query;
    struct selection in_bytes = *selection;
    struct answers answers;
    shown_sites named = {0};

    query.in_blocks = false;
    in_bytes.query = &query;
    answers_make(&answers, &in_bytes);

    json_open(json, "answers", '[');
    if (answers.resident_leads && !resident_is_small(&answers.resident))
        html_put_resident_answer(json, &answers.resident);
    array_for_each (answer, &answers.all) {
        put_answer(json, &answers, answer);
        array_for_each (row, &answer->rows) {
            *array_push(&named) = row->site;
            row->site = (struct shown_site){0};
        }
    }
    json_close(json, ']');
    answers_free(&answers);
    return named;
}

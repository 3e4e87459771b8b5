// The report for a reader who asked nothing in particular, and the summary of a session: the
// answers first, and then the totals of the heaps.
#include "daemon/base/escape.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/report/shared/answer_wording.h"
#include "daemon/report/shared/growth_wording.h"
#include "daemon/report/shared/wording.h"
#include "daemon/report/text/parts.h"
#include "daemon/report/text/text.h"

enum { MOST_HEAPS = 4 };

void text_end_title(const struct terminal *terminal, const struct query *query, const char *metric)
{
    char *command = wording_command_for_more(query, metric);

    terminal_write_faint_line(terminal, memory_format("  (more: %s)", command));
    free(command);
}

static bool has_several_heaps(const struct selection *selection)
{
    size_t count = 0;

    array_for_each (heap, &selection->heaps)
        count += heap->has_figures && !heap->is_covered;
    return count > 1;
}

static char *describe_scope(const struct answer *answer)
{
    static const char *const meanings[QUESTION_COUNT] = {
        [QUESTION_GROWTH] = "live bytes that keep rising",
        [QUESTION_ALLOCATED] = "where frees are not known",
        [QUESTION_CHURN] = "blocks freed within 1 ms, against all blocks allocated",
    };
    const struct answer_row *first = answer->rows.items;
    char *text = memory_copy_text(meanings[answer->question] ? meanings[answer->question] : "");

    if (!meanings[answer->question] && !has_several_heaps(answer->selection))
        phrase_add(&text, "", "%s in %s", units_bytes(first->whole.bytes).text, first->heap->name);
    return text;
}

static void write_title(const struct terminal *terminal, const struct answer *answer,
                        const struct query *query)
{
    char *title = wording_question(answer);

    fputc('\n', terminal->stream);
    terminal_write(terminal, STYLE_BOLD, title);
    free(title);

    if (answer->question == QUESTION_LEAKED) {
        text_write_scan_total(terminal);
    } else {
        char *scope = describe_scope(answer);
        fputs(*scope ? "  " : "", terminal->stream);
        terminal_write(terminal, STYLE_PLAIN, scope);
        free(scope);
    }
    if (answer->rows.count)
        text_end_title(terminal, query, wording_metric_for_more(answer));
    else
        fputc('\n', terminal->stream);
}

static void write_row(const struct terminal *terminal, const struct answer *answer,
                      const struct answer_row *row)
{
    char *heap = has_several_heaps(answer->selection) ? memory_format("  [%s]", row->heap->name)
                                                      : memory_copy_text("");

    if (answer->question == QUESTION_GROWTH)
        text_begin_suspect(terminal, row->heap, &row->suspect);
    else if (answer->question == QUESTION_CHURN)
        text_begin_churner(terminal, row->heap, &row->churn);
    else
        terminal_write_figures(terminal, row->heap, &row->tally, &row->whole);

    size_t room = terminal_room(terminal, TERMINAL_FIGURES_WIDTH);
    size_t width = escape_width(heap);
    terminal_write_shown(terminal, &row->site, room - (width < room / 2 ? width : room / 2));
    terminal_write_faint_line(terminal, heap);
    if (answer->question == QUESTION_GROWTH)
        text_end_suspect(terminal, row->heap, &row->suspect);
}

static void write_answer(const struct terminal *outer, const struct answers *answers,
                         const struct answer *answer)
{
    struct terminal terminal = *outer;

    terminal.selection = answer->selection;
    write_title(&terminal, answer, outer->selection->query);
    array_for_each (row, &answer->rows)
        write_row(&terminal, answer, row);

    if (answer->question == QUESTION_LEAKED)
        terminal_write_notices(&terminal, notices_of_derivation(answer->selection));
    if (answer->question == QUESTION_GROWTH && answers->undecided) {
        if (answer->rows.count == 0)
            text_write_paragraph(&terminal, wording_no_suspects(answers->undecided));
        text_write_paragraph(&terminal, wording_turnover(answers->undecided));
    }
}

// Frees the notices, and returns those of one kind.
static notice_list pick_notices(notice_list notices, bool are_grave)
{
    notice_list picked = {0};

    array_for_each (notice, &notices) {
        if (notice_is_grave(notice) == are_grave)
            *array_push(&picked) = *notice;
        else
            free(notice->text);
    }
    array_free(&notices);
    return picked;
}

// A total's losses are those of its heaps.
static void write_warnings(const struct terminal *terminal)
{
    const struct selection *selection = terminal->selection;
    notice_list notices = notices_of_profile(selection);

    array_for_each (heap, &selection->heaps)
        if (!heap_is_total(heap->name))
            notices_append(&notices, notices_of_heap(selection, heap),
                           selection->heaps.count > 1 ? heap->name : NULL);
    terminal_write_notices(terminal, pick_notices(notices, true));
}

static bool has_totals_shown(const struct selection *selection, const struct selected_heap *heap)
{
    return heap - selection->heaps.items < MOST_HEAPS && !heap->is_covered;
}

// The others get a line each, with the figure that they would have been ranked by.
static void write_other_heaps(const struct terminal *terminal)
{
    enum { MOST_LINES = 8 };
    const struct selection *selection = terminal->selection;
    size_t count = 0;

    array_for_each (heap, &selection->heaps) {
        const struct tally *total = &heap->totals[heap->metric];
        if (has_totals_shown(selection, heap) || ++count > MOST_LINES)
            continue;
        if (count == 1)
            terminal_write_subheading(terminal, "Other heaps; --heap NAME shows one");

        char *text = memory_format("  %s %s", metric_name(heap->metric),
                                   wording_uncertainty(selection, heap, total, false).text);
        if (heap_describe(heap->name))
            phrase_add(&text, " · ", "%s", heap_describe(heap->name));
        if (heap->is_covered)
            phrase_add(&text, " · ", "part of the total");
        fprintf(terminal->stream, "  %11s  ", units_bytes(total->bytes).text);
        terminal_write(terminal, STYLE_HEAP, heap->name);
        terminal_write_faint_line(terminal, text);
    }
    if (count > MOST_LINES)
        terminal_write_faint_line(terminal,
                                  memory_format("  %11s  %zu more", "", count - MOST_LINES));
}

static void write_heaps(const struct terminal *terminal, bool is_summary)
{
    const struct selection *selection = terminal->selection;

    array_for_each (heap, &selection->heaps) {
        if (!has_totals_shown(selection, heap))
            continue;
        terminal_write_heap(terminal, heap,
                            !is_summary || heap->parts.items[0].heap->peak_capacity);
        terminal_write_notices(terminal, pick_notices(notices_of_heap(selection, heap), false));
        if (!is_summary)
            text_write_parts_and_tags(terminal, heap, ANSWER_ROWS);
    }
    write_other_heaps(terminal);
}

static void write_all(FILE *stream, const struct selection *selection, bool is_summary,
                      bool wants_resident)
{
    struct terminal terminal = terminal_open(stream, selection);
    notice_list notices = pick_notices(notices_of_profile(selection), false);
    struct answers answers;

    answers_make(&answers, selection);
    terminal_write_heading(&terminal);
    write_warnings(&terminal);
    if (answers.resident_leads || (wants_resident && answers.has_resident))
        text_open_with_resident(&terminal, &answers.resident, wants_resident);
    array_for_each (answer, &answers.all)
        write_answer(&terminal, &answers, answer);
    answers_free(&answers);

    if (!is_summary)
        text_write_holders(&terminal);
    write_heaps(&terminal, is_summary);
    if (notices.count && selection->heaps.count)
        fputc('\n', stream);
    terminal_write_notices(&terminal, notices);
}

void text_write_answers(FILE *stream, const struct selection *selection)
{
    write_all(stream, selection, false, false);
}

void summary_write(FILE *stream, const struct profile *profile, const struct query *query,
                   bool wants_resident)
{
    struct selection selection;
    struct error error;

    // Such a query asks for nothing that a profile could lack.
    selection_make(&selection, profile, query, &error);
    write_all(stream, &selection, true, wants_resident);
    selection_free(&selection);
}

// A check's verdict for a person: a line for each limit, and the stacks behind each failure.
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/base/units.h"
#include "daemon/check/gate.h"
#include "daemon/check/resident.h"
#include "daemon/report/text/terminal.h"
#include "daemon/report/text/text.h"

// A build has thousands of processes, and its failures must not be lost among their passes.
enum { MOST_UNEVENTFUL = 12, MOST_FRAMES = 8, INDENT = 12 };

static const char *const LABELS[] = {"pass", "FAIL", "NO VERDICT", "skipped"};

struct printer {
    struct terminal terminal;
    const struct gate *gate;
    struct call_tree tree;
    size_t rows;
};

// Frees the text.
static void write_line(const struct printer *printer, const char *label, enum style style,
                       char *text)
{
    char *padded = memory_format("%-*s", INDENT, label);

    terminal_write(&printer->terminal, *label ? style : STYLE_PLAIN, padded);
    terminal_write(&printer->terminal, STYLE_PLAIN, text);
    fputc('\n', printer->terminal.stream);
    free(padded);
    free(text);
}

static void write_sites(struct printer *printer, const struct judgement *judgement)
{
    const struct terminal *terminal = &printer->terminal;
    const struct selected_heap *heap = judgement->row->heap;
    struct ranking stacks =
        gate_rank_stacks(printer->gate, judgement, &printer->tree, printer->rows);
    const struct tally *total = &printer->tree.nodes.items[0].total;

    if (judgement->figure == FIGURE_PEAK && gate_ranked_figure(judgement) == FIGURE_ALLOCATED)
        terminal_write_title(terminal, "Top call paths", METRIC_ALLOCATED);
    array_for_each (row, &stacks.rows) {
        terminal_write_figures(terminal, heap, &row->tally, total);
        terminal_write_stack(terminal, &printer->tree, row->id, MOST_FRAMES);
    }
    terminal_write_rest(terminal, heap, &stacks, total);
    array_free(&stacks.rows);
}

static void write_account(struct printer *printer, const struct judgement *judgement)
{
    struct selection selection;
    struct query query;

    if (resident_select_highest(&selection, &query, printer->gate->measurements->profile,
                                judgement->process))
        text_write_account_briefly(printer->terminal.stream, &selection);
    else
        write_line(printer, "", STYLE_PLAIN,
                   memory_copy_text("no account was taken of it, so its owners are not known"));
    selection_free(&selection);
}

static void add_estimate(char **text, const char *before, const struct estimate *estimate)
{
    phrase_add(text, before, "%s", units_bytes(estimate->bytes).text);
    if (estimate->low != estimate->high)
        phrase_add(text, " ", "(%s to %s)", units_bytes(estimate->low).text,
                   units_bytes(estimate->high).text);
}

static void add_figures(char **text, const struct judgement *judgement)
{
    const struct measure *measure = judgement->measure;

    if (!judgement_has_figures(judgement))
        return;

    add_estimate(text, ": ", &measure->estimate);
    if (judgement->verdict == VERDICT_FAIL) {
        phrase_add(text, " ", "is %s", units_bytes(judgement->excess).text);
        add_estimate(text, " over the limit of ", &judgement->limit);
    } else if (judgement->has_limit) {
        add_estimate(text, ", with a limit of ", &judgement->limit);
    }
}

static char *describe_basis(const struct judgement *judgement)
{
    const struct profile_scan *scan = judgement->row->scan;

    if (!heap_is_mallocs(judgement->row->heap->name))
        return memory_copy_text(
            "judged on what was never freed, as only malloc's blocks are searched");
    if (!scan)
        return memory_copy_text("judged on what was never freed; record with --leaks to judge what "
                                "is unreachable");
    if (!judgement_is_of_search(judgement))
        return memory_copy_text(
            "judged on what was never freed, as the baseline was; write it again "
            "to judge what is unreachable");
    if (judgement->verdict == VERDICT_PASS && (scan->doubt || scan_is_outdated(judgement->row)))
        return memory_copy_text(
            "judged on what was never freed, which is the most that can have leaked");
    return memory_format("judged on what was unreachable at %s%s",
                         scan->is_at_exit ? "exit" : units_time(scan->time).text,
                         scan->is_lower_bound || scan->doubt ? ", which is a lower bound" : "");
}

static void write_judgement(struct printer *printer, const struct judgement *judgement)
{
    const struct measured_part *row = judgement->row;
    const struct measure *measure = judgement->measure;
    const struct profile_process *process = judgement->process;
    bool is_quiet = judgement->verdict == VERDICT_PASS || judgement->verdict == VERDICT_SKIPPED;
    char *text = memory_format("%s in %s", row ? row->heap->name : "resident memory",
                               profile_text(printer->gate->measurements->profile, process->name));

    if (process->pid)
        phrase_add(&text, " ", "(pid %u)", process->pid);
    phrase_add(&text, ", ", "%s",
               judgement->figure == FIGURE_LIVE_AT_EXIT ? "live at exit"
                                                        : figure_name(judgement->figure));
    add_figures(&text, judgement);
    write_line(printer, LABELS[judgement->verdict], is_quiet ? STYLE_BOLD : STYLE_WARNING, text);

    if (judgement->reason)
        write_line(printer, "", STYLE_PLAIN, memory_copy_text(judgement->reason));
    if (judgement->base && !is_quiet)
        write_line(printer, "", STYLE_PLAIN,
                   memory_format("the baseline has %s", units_bytes(judgement->base->bytes).text));
    if (row && judgement->figure == FIGURE_LEAKED && !judgement->reason)
        write_line(printer, "", STYLE_PLAIN, describe_basis(judgement));
    if (!judgement->reason && measure->runtime_bytes + measure->suppressed_bytes > 0)
        write_line(printer, "", STYLE_PLAIN,
                   memory_format("not counted: %s that the runtime keeps, %s suppressed",
                                 units_bytes(measure->runtime_bytes).text,
                                 units_bytes(measure->suppressed_bytes).text));
    if (judgement->verdict == VERDICT_FAIL)
        (row ? write_sites : write_account)(printer, judgement);
}

static void write_judgements(struct printer *printer, enum verdict verdict)
{
    size_t count = 0;

    array_for_each (judgement, &printer->gate->judgements)
        if (judgement->verdict == verdict &&
            (++count <= MOST_UNEVENTFUL || verdict == VERDICT_FAIL))
            write_judgement(printer, judgement);
    if (count > MOST_UNEVENTFUL && verdict != VERDICT_FAIL)
        write_line(printer, LABELS[verdict], STYLE_BOLD,
                   memory_format("%zu more; --json lists them", count - MOST_UNEVENTFUL));
}

static const char *conclusion(const struct gate *gate)
{
    if (gate->verdict == VERDICT_PASS && gate->judgements.count == 0)
        return "The check passed: there are no findings, and no limit was given.";
    if (gate->verdict == VERDICT_PASS)
        return "The check passed.";
    return gate->verdict == VERDICT_FAIL ? "The check failed." : "The check has no verdict.";
}

void verdict_text_write(FILE *stream, const struct gate *gate, size_t rows)
{
    const struct selection *selection = &gate->measurements->selection;
    struct printer printer = {terminal_open(stream, selection), gate, .rows = rows};
    notice_list notices = gate_notices(gate);

    array_for_each (notice, &notices)
        write_line(&printer, notice_kind(notice), STYLE_BOLD, memory_copy_text(notice->text));
    notices_free(&notices);

    // What matters most comes last, where a log ends.
    call_tree_init(&printer.tree, selection, CALL_TREE_OF_SITES);
    write_judgements(&printer, VERDICT_PASS);
    write_judgements(&printer, VERDICT_SKIPPED);
    write_judgements(&printer, VERDICT_NONE);
    array_for_each (problem, &gate->measurements->problems)
        write_line(&printer, LABELS[VERDICT_NONE], STYLE_WARNING, memory_copy_text(problem->text));
    write_judgements(&printer, VERDICT_FAIL);
    array_for_each (finding, &gate->findings)
        write_line(&printer, LABELS[VERDICT_FAIL], STYLE_WARNING, memory_copy_text(finding->text));
    call_tree_free(&printer.tree);

    fprintf(stream, "%s\n", conclusion(gate));
}

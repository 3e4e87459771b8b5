// What a search for leaks found: the lost blocks by stack, and the others by what holds them.
#include "daemon/analysis/totals/groups.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/report/shared/leak_wording.h"
#include "daemon/report/shared/wording.h"
#include "daemon/report/text/parts.h"

enum { USUAL_STACKS = 10, USUAL_GROUPS = 10, USUAL_HELD_SITES = 3, MOST_FRAMES = 6, CALLERS = 2 };

// Beside the heaps' own rows, which scripts pick out by their shape, these start with a size.
enum { BRIEF_GROUPS = 6, BRIEF_FIGURES_WIDTH = 19 };

static bool is_leaked(const struct selection *selection)
{
    return selection->query->derivation == DERIVED_LEAKED;
}

void text_write_scan_total(const struct terminal *terminal)
{
    const struct selection *selection = terminal->selection;
    const struct selected_heap *heap = &selection->heaps.items[0];
    const struct tally *total = &heap->totals[METRIC_LIVE];
    bool in_blocks = selection->query->in_blocks;
    char *amount = wording_scan_total(selection);
    char *moment = wording_scan(selection);
    char *text = memory_copy_text("");

    if (heap->has_figures || (heap->is_sampled && !selection->derived->scans.unknown))
        phrase_add(&text, "", "%s", wording_uncertainty(selection, heap, total, in_blocks).text);
    if (heap->has_figures)
        phrase_add(&text, " · ", "%s", wording_amount(total, !in_blocks).text);
    if (heap->has_figures || !selection->derived->scans.unknown)
        phrase_add(&text, heap->has_figures ? " " : " · ", "%s", moment);
    if (is_leaked(selection) && selection->derived->scans.undecided.bytes > 0)
        phrase_add(&text, " · ", "%s undecided",
                   units_bytes(selection->derived->scans.undecided.bytes).text);

    fputs("  ", terminal->stream);
    terminal_write(terminal, is_leaked(selection) && heap->has_figures ? STYLE_WARNING : STYLE_BOLD,
                   amount);
    fputs("  ", terminal->stream);
    terminal_write(terminal, STYLE_FAINT, text);
    free(text);
    free(moment);
    free(amount);
}

static void write_group(const struct terminal *terminal, const struct groups *groups,
                        const struct group *group)
{
    const struct selected_heap *heap = &terminal->selection->heaps.items[0];
    const struct tally *total = &heap->totals[METRIC_LIVE];
    char *title = wording_scan_group(group->label);

    phrase_add(&title, " ", "(%s)",
               wording_amount(&group->tally, terminal->selection->query->in_blocks).text);
    terminal_write_subheading(terminal, title);
    free(title);

    array_for_each (row, &group->sites.rows) {
        terminal_write_figures(terminal, heap, &row->tally, total);
        if (is_leaked(terminal->selection))
            terminal_write_stack(terminal, &groups->tree, row->id, MOST_FRAMES);
        else
            terminal_write_site(terminal, &groups->tree, row->id, CALLERS);
    }
    terminal_write_rest(terminal, heap, &group->sites, total);
}

void text_write_scan(const struct terminal *terminal)
{
    const struct selection *selection = terminal->selection;
    const struct selected_heap *heap = &selection->heaps.items[0];
    size_t limit = terminal_row_limit(terminal, USUAL_GROUPS);
    struct groups groups;

    fputc('\n', terminal->stream);
    terminal_write(terminal, STYLE_HEAP, heap->name);
    text_write_scan_total(terminal);
    fputc('\n', terminal->stream);
    terminal_write_notices(terminal, notices_of_heap(selection, heap));
    if (selection->query->as_tree) {
        text_write_tree(terminal, heap);
        return;
    }

    groups_make(
        &groups, selection, is_leaked(selection) ? WHOLE_STACKS : CALLERS,
        terminal_row_limit(terminal, is_leaked(selection) ? USUAL_STACKS : USUAL_HELD_SITES));
    for (size_t i = 0; i < groups.all.count && (i < limit || is_leaked(selection)); i++)
        write_group(terminal, &groups, &groups.all.items[i]);
    if (groups.all.count > limit && !is_leaked(selection))
        terminal_write_faint_line(terminal, memory_format("  %zu more roots; --top shows more",
                                                          groups.all.count - limit));
    if (heap->parts.count > 1 && heap->has_figures)
        text_write_processes(terminal);
    if (is_leaked(selection) && selection->derived->scans.held.bytes > 0) {
        fputc('\n', terminal->stream);
        terminal_write_faint_line(
            terminal, memory_format("  %s is still reachable; --metric held shows from where",
                                    units_bytes(selection->derived->scans.held.bytes).text));
    }
    groups_free(&groups);
}

static void write_root(const struct terminal *terminal, const struct call_tree *tree,
                       const struct group *group)
{
    size_t room = terminal_room(terminal, BRIEF_FIGURES_WIDTH);
    char *title = wording_scan_group(group->label);

    fprintf(terminal->stream, "  %10s %3.0f%%  ", units_bytes(group->tally.bytes).text,
            percent_of(group->tally.bytes, tree->nodes.items[0].total.bytes));
    title[0] = 'h';
    phrase_add(&title, "", ": ");
    terminal_write_fitted(terminal, STYLE_PLAIN, "", title, &room);
    terminal_write_calls(terminal, tree, group->sites.rows.items[0].id, CALLERS, room);
    fputc('\n', terminal->stream);
    free(title);
}

void text_write_holders(const struct terminal *outer)
{
    struct query query = *outer->selection->query;
    struct selection selection;
    struct groups groups;
    struct error error;

    query.derivation = DERIVED_HELD;
    query.in_blocks = false;
    if (selection_make(&selection, outer->selection->filter.profile, &query, &error) == 0 &&
        selection.heaps.items[0].has_figures) {
        struct terminal terminal = terminal_open(outer->stream, &selection);
        fputc('\n', terminal.stream);
        terminal_write(&terminal, STYLE_BOLD, "Held");
        text_write_scan_total(&terminal);
        text_end_title(&terminal, &query, derivation_name(DERIVED_HELD));

        groups_make(&groups, &selection, CALLERS, 1);
        for (size_t i = 0; i < groups.all.count && i < BRIEF_GROUPS; i++)
            write_root(&terminal, &groups.tree, &groups.all.items[i]);
        groups_free(&groups);
    }
    selection_free(&selection);
}

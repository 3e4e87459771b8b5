// What a search for leaks found: the lost blocks by stack, and the others by what holds them.
#include "daemon/analysis/totals/groups.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/report/shared/leak_wording.h"
#include "daemon/report/shared/wording.h"
#include "daemon/report/text/parts.h"

enum { USUAL_STACKS = 10, USUAL_GROUPS = 10, USUAL_HELD_SITES = 3, MOST_FRAMES = 6, CALLERS = 2 };

// In an opening, rows have another shape than the heaps' own, which scripts pick out.
enum { BRIEF_SITES = 3, BRIEF_GROUPS = 8, BRIEF_FIGURES_WIDTH = 19 };

static bool is_leaked(const struct selection *selection)
{
    return selection->query->derivation == DERIVED_LEAKED;
}

static void write_total(const struct terminal *terminal)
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
    phrase_add(&text, heap->has_figures ? " " : " · ", "%s", moment);
    if (is_leaked(selection) && selection->derived->scans.undecided.bytes > 0)
        phrase_add(&text, " · ", "%s undecided",
                   units_bytes(selection->derived->scans.undecided.bytes).text);

    fputc('\n', terminal->stream);
    terminal_write(terminal, STYLE_HEAP, heap->name);
    fputs("  ", terminal->stream);
    terminal_write(terminal, is_leaked(selection) && heap->has_figures ? STYLE_WARNING : STYLE_BOLD,
                   amount);
    fputs("  ", terminal->stream);
    terminal_write_faint_line(terminal, text);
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

    write_total(terminal);
    terminal_write_notices(terminal, notices_of_heap(selection, heap));
    if (selection->query->as_tree) {
        text_write_tree(terminal, heap);
        return;
    }

    groups_make(
        &groups, selection, is_leaked(selection) ? RANKING_WHOLE_STACKS : CALLERS,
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

static void begin_brief_row(const struct terminal *terminal, const struct tally *tally)
{
    const struct tally *total = &terminal->selection->heaps.items[0].totals[METRIC_LIVE];

    fprintf(terminal->stream, "  %3.0f%% %10s  ", percent_of(tally->bytes, total->bytes),
            units_bytes(tally->bytes).text);
}

static void write_lost_briefly(const struct terminal *terminal)
{
    const struct selected_heap *heap = &terminal->selection->heaps.items[0];
    struct call_tree tree;

    call_tree_init(&tree, terminal->selection, CALL_TREE_BY_LINE);
    struct ranking sites = ranking_of_stacks(&tree, heap, METRIC_LIVE, CALLERS, BRIEF_SITES);
    array_for_each (row, &sites.rows) {
        begin_brief_row(terminal, &row->tally);
        terminal_write_calls(terminal, &tree, row->id, CALLERS,
                             TERMINAL_WIDTH - BRIEF_FIGURES_WIDTH);
        fputc('\n', terminal->stream);
    }
    array_free(&sites.rows);
    call_tree_free(&tree);
}

static void write_held_briefly(const struct terminal *terminal)
{
    struct groups groups;

    groups_make(&groups, terminal->selection, CALLERS, 1);
    for (size_t i = 0; i < groups.all.count && i < BRIEF_GROUPS; i++) {
        const struct group *group = &groups.all.items[i];
        size_t room = TERMINAL_WIDTH - BRIEF_FIGURES_WIDTH;
        char *title = wording_scan_group(group->label);
        char *site = wording_site(&groups.tree, group->sites.rows.items[0].id, CALLERS);

        title[0] = 'h';
        begin_brief_row(terminal, &group->tally);
        terminal_write_fitted(terminal, STYLE_PLAIN, "", title, &room);
        terminal_write_fitted(terminal, STYLE_PLAIN, ": ", site, &room);
        fputc('\n', terminal->stream);
        free(site);
        free(title);
    }
    groups_free(&groups);
}

bool text_write_scan_briefly(const struct terminal *outer, enum derivation derivation)
{
    struct query query = *outer->selection->query;
    struct selection selection;
    struct error error;

    query.derivation = derivation;
    query.in_blocks = false;
    bool is_made =
        selection_make(&selection, outer->selection->filter.profile, &query, &error) == 0;
    bool has_figures = is_made && selection.heaps.items[0].has_figures;
    struct terminal terminal = terminal_open(outer->stream, &selection);

    if (is_made && derivation == DERIVED_LEAKED) {
        write_total(&terminal);
        write_lost_briefly(&terminal);
        terminal_write_notices(&terminal, notices_of_derivation(&selection));
    } else if (has_figures) {
        write_total(&terminal);
        write_held_briefly(&terminal);
    }
    selection_free(&selection);
    return has_figures;
}

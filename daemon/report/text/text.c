// The text report for a reader who has a question. For each heap: its totals, what holds its
// memory, what keeps growing, what churns, and its heaviest call stacks.
#include "daemon/report/text/text.h"
#include "daemon/analysis/verdicts/answers.h"
#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/report/text/parts.h"

enum { USUAL_ROWS = 10, USUAL_STACKS = 5, MOST_FRAMES = 12 };

enum table_kind { TABLE_TAGS, TABLE_SITES, TABLE_STACKS };

static void write_name(const struct terminal *terminal, enum table_kind kind,
                       const struct call_tree *tree, uint32_t id)
{
    if (kind == TABLE_STACKS) {
        terminal_write_stack(terminal, tree, id, MOST_FRAMES);
    } else if (kind == TABLE_SITES) {
        terminal_write_site(terminal, tree, id, SHOWN_CALLERS);
    } else {
        terminal_write(terminal, id ? STYLE_PLAIN : STYLE_FAINT,
                       id ? profile_text(terminal->selection->profile, id) : "[no tag]");
        fputc('\n', terminal->stream);
    }
}

// Each table has a tree of its own, because the trends need one too, and two at once would double
// the memory.
static void write_table(const struct terminal *terminal, const struct selected_heap *heap,
                        enum table_kind kind, size_t usual_rows)
{
    static const char *const titles[] = {"Tags", "Top sites", "Top stacks"};
    const struct selection *selection = terminal->selection;
    const struct tally *total = &heap->totals[heap->metric];
    size_t limit = terminal_row_limit(terminal, usual_rows);
    uint32_t callers = kind == TABLE_STACKS ? WHOLE_STACKS : SHOWN_CALLERS;
    struct call_tree tree;

    call_tree_init_sites(&tree, selection, CALL_TREE_HIGHEST_PEAK, callers);
    struct ranking ranking = kind == TABLE_TAGS
                                 ? ranking_of_tags(selection, heap, limit)
                                 : ranking_of_stacks(&tree, heap, heap->metric, callers, limit);

    if (ranking.rows.count) {
        fputc('\n', terminal->stream);
        terminal_write_title(terminal, titles[kind], heap->metric);
    }
    array_for_each (row, &ranking.rows) {
        terminal_write_figures(terminal, heap, &row->tally, total);
        write_name(terminal, kind, &tree, row->id);
    }
    terminal_write_rest(terminal, heap, &ranking, total);

    array_free(&ranking.rows);
    call_tree_free(&tree);
}

// The sites are of the highest peak alone, so this one shows what they leave out.
static void write_peaks(const struct terminal *terminal, const struct selected_heap *heap,
                        size_t usual_rows)
{
    size_t limit = terminal_row_limit(terminal, usual_rows);
    size_t row = 0;

    terminal_write_subheading(terminal, "Each process's own peak, against the highest");
    for (; row < heap->parts.count && row < limit; row++) {
        const struct heap_part *part = &heap->parts.items[row];
        terminal_write_figures(terminal, heap, &part->totals[METRIC_PEAK],
                               &heap->totals[METRIC_PEAK]);
        terminal_write(terminal, STYLE_PLAIN,
                       profile_text(terminal->selection->profile, part->process->name));
        terminal_write_faint_line(terminal,
                                  memory_format("  pid %u%s", part->process->pid,
                                                row == 0 ? ", whose sites are shown" : ""));
    }
    terminal_write_more(terminal, heap->parts.count - row);
}

void text_write_processes(const struct terminal *terminal)
{
    const struct selection *selection = terminal->selection;
    const struct selected_heap *heap = &selection->heaps.items[0];
    size_t limit = terminal_row_limit(terminal, USUAL_ROWS);
    size_t row = 0;

    terminal_write_subheading(terminal, "Each process's share");
    for (; row < heap->parts.count && row < limit &&
           !tally_is_empty(&heap->parts.items[row].totals[METRIC_LIVE]);
         row++) {
        const struct heap_part *part = &heap->parts.items[row];
        terminal_write_figures(terminal, heap, &part->totals[METRIC_LIVE],
                               &heap->totals[METRIC_LIVE]);
        terminal_write(terminal, STYLE_PLAIN,
                       profile_text(selection->profile, part->process->name));
        terminal_write_faint_line(terminal, memory_format("  pid %u", part->process->pid));
    }
    if (row == limit)
        terminal_write_more(terminal, heap->parts.count - row);
}

void text_write_parts_and_tags(const struct terminal *terminal, const struct selected_heap *heap,
                               size_t usual_rows)
{
    if (heap->metric == METRIC_PEAK && heap->parts.count > 1 && heap->totals[METRIC_PEAK].bytes > 0)
        write_peaks(terminal, heap, usual_rows);
    write_table(terminal, heap, TABLE_TAGS, usual_rows);
}

static void write_heap(const struct terminal *terminal, const struct selected_heap *heap)
{
    const struct selection *selection = terminal->selection;

    terminal_write_heap(terminal, heap, true);
    terminal_write_notices(terminal, notices_of_heap(selection, heap));
    if (heap->totals[METRIC_ALLOCATED].blocks == 0 && tally_is_empty(&heap->totals[heap->metric]))
        return;

    text_write_parts_and_tags(terminal, heap, USUAL_ROWS);
    if (selection->query->as_tree) {
        text_write_tree(terminal, heap);
        return;
    }
    write_table(terminal, heap, TABLE_SITES, USUAL_ROWS);
    if (!heap->lacks_frees)
        text_write_trends(terminal, heap);
    write_table(terminal, heap, TABLE_STACKS, USUAL_STACKS);
}

int text_write(FILE *stream, const struct selection *selection)
{
    const struct query *query = selection->query;
    struct terminal terminal = terminal_open(stream, selection);

    if (answers_suit(query)) {
        text_write_answers(stream, selection);
        return 0;
    }

    terminal_write_heading(&terminal);
    terminal_write_notices(&terminal, notices_of_profile(selection));
    if (selection->derived) {
        (selection_is_resident(selection) ? text_write_resident : text_write_scan)(&terminal);
        write_table(&terminal, &selection->heaps.items[0], TABLE_TAGS, USUAL_ROWS);
        return 0;
    }

    array_for_each (heap, &selection->heaps)
        if (!heap->is_covered)
            write_heap(&terminal, heap);
    if (selection->metric == METRIC_LIVE && !query->as_tree)
        text_write_holders(&terminal);
    return 0;
}

// The text report. For each heap: its totals, what holds its memory, what keeps growing, what
// churns, and its heaviest call stacks.
#include "daemon/report/text/text.h"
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
        terminal_write_frame(terminal, tree, id, TERMINAL_NAMES_WIDTH);
    } else {
        terminal_write(terminal, id ? STYLE_PLAIN : STYLE_FAINT,
                       id ? profile_text(terminal->selection->profile, id) : "[no tag]");
        fputc('\n', terminal->stream);
    }
}

// Each table has a tree of its own, because the trends need one too, and two at once would double
// the memory.
static void write_table(const struct terminal *terminal, const struct selected_heap *heap,
                        enum table_kind kind)
{
    static const char *const titles[] = {"Tags", "Top sites", "Top stacks"};
    const struct selection *selection = terminal->selection;
    const struct tally *total = &heap->totals[heap->metric];
    size_t limit = terminal_row_limit(terminal, kind == TABLE_STACKS ? USUAL_STACKS : USUAL_ROWS);
    uint32_t callers = kind == TABLE_STACKS ? RANKING_WHOLE_STACKS : 0;
    struct call_tree tree;

    call_tree_init(&tree, selection, CALL_TREE_HIGHEST_PEAK | CALL_TREE_BY_LINE);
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

// The tables that follow are of the highest peak alone, so this one shows what they leave out.
static void write_peaks(const struct terminal *terminal, const struct selected_heap *heap)
{
    size_t limit = terminal_row_limit(terminal, USUAL_ROWS);
    size_t row = 0;

    terminal_write_subheading(terminal, "Each process's own peak, against the highest");
    for (; row < heap->parts.count && row < limit; row++) {
        const struct heap_part *part = &heap->parts.items[row];
        terminal_write_figures(terminal, heap, &part->totals[METRIC_PEAK],
                               &heap->totals[METRIC_PEAK]);
        terminal_write(terminal, STYLE_PLAIN,
                       profile_text(terminal->selection->profile, part->process->name));
        terminal_write_faint_line(terminal, memory_format("  pid %u%s", part->process->pid,
                                                          row == 0 ? ", shown below" : ""));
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

static void write_heap(const struct terminal *terminal, const struct selected_heap *heap)
{
    const struct selection *selection = terminal->selection;

    terminal_write_heap(terminal, heap, true);
    if (heap->totals[METRIC_ALLOCATED].blocks == 0 && tally_is_empty(&heap->totals[heap->metric]))
        return;

    if (heap->metric == METRIC_PEAK && heap->parts.count > 1 && heap->totals[METRIC_PEAK].bytes > 0)
        write_peaks(terminal, heap);
    write_table(terminal, heap, TABLE_TAGS);

    if (selection->query->as_tree) {
        text_write_tree(terminal, heap);
        return;
    }
    write_table(terminal, heap, TABLE_SITES);
    if (!heap->lacks_frees)
        text_write_trends(terminal, heap);
    write_table(terminal, heap, TABLE_STACKS);
}

int text_write(FILE *stream, const struct selection *selection)
{
    const struct query *query = selection->query;
    struct terminal terminal = terminal_open(stream, selection);

    terminal_write_heading(&terminal);
    if (selection->derived) {
        (selection_is_resident(selection) ? text_write_resident : text_write_scan)(&terminal);
        write_table(&terminal, &selection->heaps.items[0], TABLE_TAGS);
        return 0;
    }

    if (!query->has_metric && !query->as_tree && text_write_scan_briefly(&terminal, DERIVED_LEAKED))
        terminal_write_faint_line(&terminal, memory_copy_text("  --metric leaked shows more"));
    if (!query->has_metric && !query->as_tree && text_open_with_resident(&terminal, false))
        terminal_write_faint_line(&terminal, memory_copy_text("  --metric resident shows more"));
    array_for_each (heap, &selection->heaps)
        write_heap(&terminal, heap);
    if ((!query->has_metric || query->metric == METRIC_LIVE) && !query->as_tree &&
        text_write_scan_briefly(&terminal, DERIVED_HELD))
        terminal_write_faint_line(&terminal, memory_copy_text("  --metric held shows more"));
    return 0;
}

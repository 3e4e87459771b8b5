// The text report: for each heap its totals, its heaviest sites and its heaviest call stacks.
#include "daemon/base/memory.h"
#include "daemon/report/formats.h"
#include "daemon/report/terminal.h"
#include "daemon/report/wording.h"

enum { USUAL_ROWS = 10, MOST_FRAMES = 12 };

typedef void row_writer(const struct terminal *terminal, const struct call_tree *tree,
                        uint32_t node);

struct listing {
    const char *title;
    uint32_t callers;
    row_writer *write_row;
};

static size_t row_limit(const struct selection *selection)
{
    return selection->query->top ? selection->query->top : USUAL_ROWS;
}

static void write_frame(const struct terminal *terminal, const struct call_tree *tree,
                        uint32_t node)
{
    terminal_write_function(terminal, STYLE_PLAIN, tree, node);
    terminal_write_place(terminal, tree, node);
    if (call_tree_frame(tree, node)->is_inlined)
        terminal_write(terminal, STYLE_FAINT, " (inlined)");
    fputc('\n', terminal->stream);
}

static void write_faint_line(const struct terminal *terminal, char *text)
{
    terminal_write(terminal, STYLE_FAINT, text);
    fputc('\n', terminal->stream);
    free(text);
}

static void write_stack(const struct terminal *terminal, const struct call_tree *tree,
                        uint32_t node)
{
    size_t depth = 1;

    write_frame(terminal, tree, node);
    for (; (node = tree->nodes.items[node].parent); depth++) {
        if (depth >= MOST_FRAMES)
            continue;
        fprintf(terminal->stream, "%*s", TERMINAL_FIGURES_WIDTH, "");
        terminal_write(terminal, STYLE_FAINT, "← ");
        write_frame(terminal, tree, node);
    }
    if (depth > MOST_FRAMES)
        write_faint_line(terminal, memory_format("%*s← %zu more", TERMINAL_FIGURES_WIDTH, "",
                                                 depth - MOST_FRAMES));
}

static void write_listing(const struct terminal *terminal, const struct call_tree *tree,
                          const struct selected_heap *heap, const struct listing *listing)
{
    const struct tally *total = &tree->nodes.items[0].total;
    size_t limit = row_limit(terminal->selection);
    ranking rows = ranking_make(tree, listing->callers);
    struct tally rest = {0};

    if (rows.count) {
        fputc('\n', terminal->stream);
        terminal_write_title(terminal, listing->title, terminal->selection->metric);
    }
    for (size_t i = 0; i < rows.count && i < limit; i++) {
        terminal_write_figures(terminal, heap, &rows.items[i].tally, total);
        listing->write_row(terminal, tree, rows.items[i].node);
    }

    for (size_t i = limit; i < rows.count; i++)
        tally_add(&rest, &rows.items[i].tally);
    if (rows.count > limit) {
        terminal_write_figures(terminal, heap, &rest, total);
        write_faint_line(terminal,
                         memory_format("%s more", units_count((double)(rows.count - limit)).text));
    }
    array_free(&rows);
}

// The tables that follow are of the highest peak alone, so this one shows what they leave out.
static void write_peaks(const struct terminal *terminal, const struct selected_heap *heap)
{
    size_t limit = row_limit(terminal->selection);

    fputc('\n', terminal->stream);
    terminal_write(terminal, STYLE_BOLD, "  Each process's own peak, against the highest");
    fputc('\n', terminal->stream);
    for (size_t i = 0; i < heap->parts.count && i < limit; i++) {
        const struct heap_part *part = &heap->parts.items[i];
        terminal_write_figures(terminal, heap, &part->totals[METRIC_PEAK],
                               &heap->totals[METRIC_PEAK]);
        terminal_write(terminal, STYLE_PLAIN,
                       profile_text(terminal->selection->profile, part->process->name));
        write_faint_line(terminal, memory_format("  pid %u%s", part->process->pid,
                                                 i == 0 ? ", shown below" : ""));
    }
    if (heap->parts.count > limit)
        write_faint_line(terminal, memory_format("%*s%zu more", TERMINAL_FIGURES_WIDTH, "",
                                                 heap->parts.count - limit));
}

int text_write(FILE *stream, const struct selection *selection)
{
    static const struct listing sites = {"Top sites", 0, write_frame};
    static const struct listing stacks = {"Top stacks", RANKING_WHOLE_STACKS, write_stack};
    struct terminal terminal = terminal_open(stream, selection);
    struct call_tree tree;

    terminal_write_heading(&terminal);
    call_tree_init(&tree, selection, CALL_TREE_BY_LINE | CALL_TREE_HIGHEST_PEAK);
    array_for_each (heap, &selection->heaps) {
        terminal_write_heap(&terminal, heap);
        if (selection->metric == METRIC_PEAK && heap->parts.count > 1 &&
            heap->totals[METRIC_PEAK].bytes > 0)
            write_peaks(&terminal, heap);

        call_tree_build(&tree, heap, selection->metric);
        write_listing(&terminal, &tree, heap, &sites);
        write_listing(&terminal, &tree, heap, &stacks);
    }
    call_tree_free(&tree);
    return 0;
}

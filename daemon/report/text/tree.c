// The call tree as text. Only a fork in the tree is indented, so that deep stacks fit the line.
#include "daemon/analysis/totals/flame.h"
#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/report/text/parts.h"

enum { DEEPEST_INDENT = 14 };

// Smaller calls are summed into one row under their caller.
static const double LEAST_SHARE = 0.01;

struct indent {
    unsigned forks; // above the row
    uint32_t rails; // a bit for each of those that has rows still to come
};

// Returns the indent of the row's callees.
static struct indent write_row(const struct terminal *terminal, const struct call_tree *tree,
                               const struct flame_box *row, struct indent indent)
{
    bool is_fork = !(row->is_first && row->is_last);
    const char *branch = row->is_last ? "└ " : "├ ";

    for (unsigned i = 0; i < indent.forks; i++)
        terminal_write(terminal, STYLE_FAINT, (indent.rails >> i) & 1 ? "│ " : "  ");
    terminal_write(terminal, STYLE_FAINT, is_fork ? branch : "");

    if (row->summed)
        terminal_write_faint_line(terminal,
                                  memory_format("[%s small calls]", units_count(row->summed).text));
    else
        terminal_write_frame(
            terminal, tree, row->node,
            terminal_room(terminal, TERMINAL_FIGURES_WIDTH + 2 * (indent.forks + is_fork)));

    if (is_fork && indent.forks < DEEPEST_INDENT)
        indent.rails |= (uint32_t)!row->is_last << indent.forks++;
    return indent;
}

void text_write_tree(const struct terminal *terminal, const struct selected_heap *heap)
{
    const struct selection *selection = terminal->selection;
    struct call_tree tree;

    call_tree_init(&tree, selection, CALL_TREE_HIGHEST_PEAK);
    call_tree_build(&tree, heap, heap->metric);
    flame rows = flame_outline(tree.nodes.items, selection->query->in_blocks, LEAST_SHARE);
    struct indent *below = memory_zeroed(rows.count, sizeof *below); // the last row of each depth

    if (rows.count > 1) {
        fputc('\n', terminal->stream);
        terminal_write_title(terminal, "Call tree", heap->metric);
    }
    for (size_t i = 1; i < rows.count; i++) {
        const struct flame_box *row = &rows.items[i];
        terminal_write_figures(terminal, heap, &row->total, &rows.items[0].total);
        below[row->depth] = write_row(terminal, &tree, row, below[row->depth - 1]);
    }

    free(below);
    array_free(&rows);
    call_tree_free(&tree);
}

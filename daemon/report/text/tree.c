// The call tree as text. Only a fork in the tree is indented, so that deep stacks fit the line.
#include "daemon/analysis/verdicts/wording.h"
#include "daemon/base/memory.h"
#include "daemon/report/text/parts.h"

enum { DEEPEST_INDENT = 14 };

// Smaller calls are summed into one row under their caller.
static const double LEAST_SHARE = 0.01;

enum branch { BRANCH_ONLY, BRANCH_MIDDLE, BRANCH_LAST };

struct row {
    uint32_t node;
    uint32_t summed; // how many small calls it stands for, if it is not a node
    struct tally total;
    double amount;
    enum branch branch;
    unsigned indent; // the forks above it
    uint32_t rails;  // a bit for each of those that has rows still to come
};

typedef ARRAY(struct row) row_stack;

static int compare_rows(const void *left, const void *right)
{
    const struct row *first = left;
    const struct row *second = right;

    if ((first->summed > 0) != (second->summed > 0))
        return first->summed ? -1 : 1;
    if (first->amount != second->amount)
        return first->amount < second->amount ? -1 : 1;
    return (first->node < second->node) - (first->node > second->node);
}

// Pushes a row's callees so that the largest pops first.
static void push_callees(row_stack *pending, const struct call_tree *tree, struct row caller)
{
    const struct call_node *nodes = tree->nodes.items;
    double least = LEAST_SHARE * selection_amount(tree->selection, &nodes[0].total);
    size_t first = pending->count;
    struct row rest = {0};

    for (uint32_t child = nodes[caller.node].first_child; child;
         child = nodes[child].next_sibling) {
        double amount = selection_amount(tree->selection, &nodes[child].total);
        if (amount >= least) {
            *array_push(pending) = (struct row){child, 0, nodes[child].total, amount};
        } else {
            tally_add(&rest.total, &nodes[child].total);
            rest.summed++;
        }
    }
    if (rest.summed && selection_amount(tree->selection, &rest.total) >= least)
        *array_push(pending) = rest;
    if (pending->count == first)
        return;

    if (caller.branch != BRANCH_ONLY && caller.indent < DEEPEST_INDENT)
        caller.rails |= (uint32_t)(caller.branch == BRANCH_MIDDLE) << caller.indent++;
    qsort(pending->items + first, pending->count - first, sizeof rest, compare_rows);
    for (size_t i = first; i < pending->count; i++) {
        pending->items[i].indent = caller.indent;
        pending->items[i].rails = caller.rails;
        if (pending->count - first > 1)
            pending->items[i].branch = i == first ? BRANCH_LAST : BRANCH_MIDDLE;
    }
}

static void write_row(const struct terminal *terminal, const struct call_tree *tree,
                      const struct row *row)
{
    static const char *const branches[] = {"", "├ ", "└ "};
    size_t indent = row->indent + (row->branch != BRANCH_ONLY);

    for (unsigned i = 0; i < row->indent; i++)
        terminal_write(terminal, STYLE_FAINT, (row->rails >> i) & 1 ? "│ " : "  ");
    terminal_write(terminal, STYLE_FAINT, branches[row->branch]);

    if (row->summed)
        terminal_write_faint_line(terminal,
                                  memory_format("[%s small calls]", units_count(row->summed).text));
    else
        terminal_write_frame(terminal, tree, row->node, TERMINAL_NAMES_WIDTH - 2 * indent);
}

void text_write_tree(const struct terminal *terminal, const struct call_tree *tree,
                     const struct selected_heap *heap)
{
    row_stack pending = {0};

    push_callees(&pending, tree, (struct row){0});
    if (pending.count) {
        fputc('\n', terminal->stream);
        terminal_write_title(terminal, "Call tree", terminal->selection->metric);
    }

    while (pending.count) {
        struct row row = pending.items[--pending.count];
        terminal_write_figures(terminal, heap, &row.total, &tree->nodes.items[0].total);
        write_row(terminal, tree, &row);
        if (!row.summed)
            push_callees(&pending, tree, row);
    }
    array_free(&pending);
}

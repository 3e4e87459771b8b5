#include "daemon/report/text/summary.h"

#include "daemon/report/text/terminal.h"

enum { SITES = 3, CALLERS = 2 };

// Sites with a smaller share are left to the full report.
static const double LEAST_SHARE = 0.01;

static void write_top_sites(const struct terminal *terminal, struct call_tree *tree,
                            const struct selected_heap *heap, enum metric metric)
{
    const struct tally *total = &heap->totals[metric];

    call_tree_build(tree, heap, metric);
    ranking sites = ranking_make(tree, CALLERS);

    if (sites.count)
        terminal_write_title(terminal, "Top call paths", metric);
    for (size_t i = 0; i < sites.count && i < SITES; i++) {
        if (i > 0 && sites.items[i].amount < LEAST_SHARE * total->bytes)
            break;
        terminal_write_figures(terminal, heap, &sites.items[i].tally, total);
        terminal_write_site(terminal, tree, sites.items[i].node, CALLERS);
    }
    array_free(&sites);
}

static void write_heaps(const struct terminal *terminal)
{
    const struct selection *selection = terminal->selection;
    struct call_tree tree;

    call_tree_init(&tree, selection, CALL_TREE_BY_LINE | CALL_TREE_HIGHEST_PEAK);
    array_for_each (heap, &selection->heaps) {
        double live = heap->totals[METRIC_LIVE].bytes;
        double peak = heap->totals[METRIC_PEAK].bytes;

        terminal_write_heap(terminal, heap, heap->parts.items[0].heap->peak_capacity > 0);
        write_top_sites(terminal, &tree, heap, selection->metric);

        // What a run left behind is worth a table, unless it is a trifle or the peak over again.
        if (selection->metric == METRIC_PEAK && live != peak && live >= LEAST_SHARE * peak)
            write_top_sites(terminal, &tree, heap, METRIC_LIVE);
    }
    call_tree_free(&tree);
}

void summary_write(FILE *stream, const struct profile *profile)
{
    const struct query query = {0};
    struct selection selection;
    struct error error;

    // The empty query asks for nothing that a profile could lack.
    selection_make(&selection, profile, &query, &error);

    struct terminal terminal = terminal_open(stream, &selection);
    terminal_write_heading(&terminal);
    write_heaps(&terminal);
    selection_free(&selection);
}

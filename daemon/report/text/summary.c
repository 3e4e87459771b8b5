#include "daemon/report/text/parts.h"
#include "daemon/report/text/text.h"

enum { SITES = 3, CALLERS = 2 };

static void write_top_sites(const struct terminal *terminal, struct call_tree *tree,
                            const struct selected_heap *heap, enum metric metric)
{
    const struct tally *total = &heap->totals[metric];
    struct ranking sites = ranking_of_stacks(tree, heap, metric, CALLERS, SITES);

    ranking_drop_minor(&sites, total);
    if (sites.rows.count)
        terminal_write_title(terminal, "Top call paths", metric);
    array_for_each (row, &sites.rows) {
        terminal_write_figures(terminal, heap, &row->tally, total);
        terminal_write_site(terminal, tree, row->id, CALLERS);
    }
    array_free(&sites.rows);
}

static void write_heaps(const struct terminal *terminal)
{
    const struct selection *selection = terminal->selection;
    struct call_tree tree;

    call_tree_init(&tree, selection, CALL_TREE_BY_LINE | CALL_TREE_HIGHEST_PEAK);
    array_for_each (heap, &selection->heaps) {
        terminal_write_heap(terminal, heap, heap->parts.items[0].heap->peak_capacity > 0);
        write_top_sites(terminal, &tree, heap, heap->metric);
        if (heap->metric == METRIC_PEAK && ranking_needs_live(heap))
            write_top_sites(terminal, &tree, heap, METRIC_LIVE);
    }
    call_tree_free(&tree);
}

unsigned summary_write(FILE *stream, const struct profile *profile, bool wants_resident)
{
    const struct query query = {0};
    struct selection selection;
    struct error error;

    // The empty query asks for nothing that a profile could lack.
    selection_make(&selection, profile, &query, &error);

    struct terminal terminal = terminal_open(stream, &selection);
    terminal_write_heading(&terminal);
    unsigned shown = text_write_scan_briefly(&terminal, DERIVED_LEAKED) << DERIVED_LEAKED;
    shown |= text_open_with_resident(&terminal, wants_resident) << DERIVED_RESIDENT;
    write_heaps(&terminal);
    selection_free(&selection);
    return shown;
}

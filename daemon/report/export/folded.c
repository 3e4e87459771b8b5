// Folded stacks, as flamegraph.pl and speedscope read them: "heap;outermost;...;innermost amount".
#include <math.h>

#include "daemon/analysis/totals/call_tree.h"
#include "daemon/analysis/verdicts/notices.h"
#include "daemon/base/escape.h"
#include "daemon/report/export/export.h"

struct folder {
    FILE *stream;
    struct call_tree tree;
    notice_list notices;
    ARRAY(uint32_t) path;
};

// The format has no comments, so losses and findings are said in the name of the root.
static void write_root(const struct folder *folder)
{
    escape_write(folder->stream, ESCAPE_FOLDED, call_tree_function(&folder->tree, 0)->name);
    array_for_each (notice, &folder->notices) {
        if (!notice->is_loss && !notice->is_finding)
            continue;
        fputs(" [", folder->stream);
        escape_write(folder->stream, ESCAPE_FOLDED, notice->text);
        fputc(']', folder->stream);
    }
}

static void write_line(struct folder *folder, uint32_t node, double amount)
{
    for (; node; node = folder->tree.nodes.items[node].parent)
        *array_push(&folder->path) = node;

    write_root(folder);
    while (folder->path.count) {
        node = folder->path.items[--folder->path.count];
        fputc(';', folder->stream);
        escape_write(folder->stream, ESCAPE_FOLDED, call_tree_function(&folder->tree, node)->name);
    }
    fprintf(folder->stream, " %.0f\n", amount);
}

static void write_tree(struct folder *folder)
{
    double sum = 0;

    for (uint32_t node = 1; node < folder->tree.nodes.count; node++) {
        struct tally self = call_tree_self(&folder->tree, node);

        // Rounding the running sum, not each amount, keeps the total.
        double written = rint(sum);
        sum += selection_amount(folder->tree.selection, &self);
        if (rint(sum) != written)
            write_line(folder, node, rint(sum) - written);
    }
}

int folded_write(FILE *stream, const struct selection *selection)
{
    struct folder folder = {stream};

    call_tree_init(&folder.tree, selection, 0);
    array_for_each (heap, &selection->heaps) {
        notices_of_profile(&folder.notices, selection);
        notices_of_heap(&folder.notices, selection, heap);
        call_tree_build(&folder.tree, heap, selection->metric);
        write_tree(&folder);
        notices_free(&folder.notices);
    }
    call_tree_free(&folder.tree);
    array_free(&folder.path);
    return 0;
}

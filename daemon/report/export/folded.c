// Folded stacks, as flamegraph.pl and speedscope read them: "heap;outermost;...;innermost amount".
#include <math.h>

#include "daemon/analysis/totals/call_tree.h"
#include "daemon/base/escape.h"
#include "daemon/report/export/export.h"

struct writer {
    FILE *stream;
    struct call_tree tree;
    notice_list notices;
    bool has_own_metric; // the heap shows what it allocated, and the others do not
    ARRAY(uint32_t) path;
};

// The format has no comments, so losses and findings are said in the name of the root.
static void write_root(const struct writer *writer)
{
    escape_write(writer->stream, ESCAPE_FOLDED, call_tree_function(&writer->tree, 0)->name);
    fputs(writer->has_own_metric ? " [allocated]" : "", writer->stream);
    array_for_each (notice, &writer->notices) {
        if (!notice_is_grave(notice))
            continue;
        fputs(" [", writer->stream);
        escape_write(writer->stream, ESCAPE_FOLDED, notice->text);
        fputc(']', writer->stream);
    }
}

static void write_line(struct writer *writer, uint32_t node, double amount)
{
    for (; node; node = writer->tree.nodes.items[node].parent)
        *array_push(&writer->path) = node;

    write_root(writer);
    while (writer->path.count) {
        node = writer->path.items[--writer->path.count];
        fputc(';', writer->stream);
        escape_write(writer->stream, ESCAPE_FOLDED, call_tree_function(&writer->tree, node)->name);
    }
    fprintf(writer->stream, " %.0f\n", amount);
}

static void write_tree(struct writer *writer)
{
    double sum = 0;

    for (uint32_t node = 1; node < writer->tree.nodes.count; node++) {
        struct tally self = call_tree_self(&writer->tree, node);

        // Rounding the running sum, not each amount, keeps the total.
        double written = rint(sum);
        sum += selection_amount(writer->tree.selection, &self);
        if (rint(sum) != written)
            write_line(writer, node, rint(sum) - written);
    }
}

int folded_write(FILE *stream, const struct selection *selection)
{
    struct writer writer = {stream};

    call_tree_init(&writer.tree, selection, 0);
    array_for_each (heap, &selection->heaps) {
        writer.has_own_metric = heap->metric != selection->metric;
        if (writer.has_own_metric && selection->query->has_metric)
            continue;
        writer.notices = notices_of_profile(selection);
        notices_append(&writer.notices, notices_of_heap(selection, heap), NULL);
        call_tree_build(&writer.tree, heap, heap->metric);
        write_tree(&writer);
        notices_free(&writer.notices);
    }
    call_tree_free(&writer.tree);
    array_free(&writer.path);
    return 0;
}

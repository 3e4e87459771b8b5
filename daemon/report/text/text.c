// The text report. For each heap: its totals, what holds its memory, what keeps growing, what
// churns, and its heaviest call stacks.
#include "daemon/report/text/text.h"
#include "daemon/analysis/verdicts/wording.h"
#include "daemon/base/memory.h"
#include "daemon/report/text/parts.h"

enum { USUAL_ROWS = 10, USUAL_STACKS = 5, MOST_FRAMES = 12 };

enum view { VIEW_SITES, VIEW_STACKS, VIEW_TREE };

struct tag_total {
    uint32_t tag;
    struct tally tally;
    double amount;
};

typedef ARRAY(struct tag_total) tag_list;

static void write_rest(const struct terminal *terminal, const struct selected_heap *heap,
                       const struct tally *rest, size_t count)
{
    if (count == 0)
        return;
    terminal_write_figures(terminal, heap, rest, &heap->totals[terminal->selection->metric]);
    terminal_write_faint_line(terminal, memory_format("%s more", units_count((double)count).text));
}

static void write_ranking(const struct terminal *terminal, const struct call_tree *tree,
                          const struct selected_heap *heap, bool of_stacks)
{
    enum metric metric = terminal->selection->metric;
    size_t limit = terminal_row_limit(terminal, of_stacks ? USUAL_STACKS : USUAL_ROWS);
    ranking rows = ranking_make(tree, of_stacks ? RANKING_WHOLE_STACKS : 0);
    struct tally rest = {0};
    size_t row = 0;

    if (rows.count) {
        fputc('\n', terminal->stream);
        terminal_write_title(terminal, of_stacks ? "Top stacks" : "Top sites", metric);
    }
    for (; row < rows.count && row < limit; row++) {
        terminal_write_figures(terminal, heap, &rows.items[row].tally, &heap->totals[metric]);
        if (of_stacks)
            terminal_write_stack(terminal, tree, rows.items[row].node, MOST_FRAMES);
        else
            terminal_write_frame(terminal, tree, rows.items[row].node, TERMINAL_NAMES_WIDTH);
    }

    for (size_t i = row; i < rows.count; i++)
        tally_add(&rest, &rows.items[i].tally);
    write_rest(terminal, heap, &rest, rows.count - row);
    array_free(&rows);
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

static int compare_tags(const void *left, const void *right)
{
    const struct tag_total *first = left;
    const struct tag_total *second = right;

    if (first->amount != second->amount)
        return first->amount > second->amount ? -1 : 1;
    return (first->tag > second->tag) - (first->tag < second->tag);
}

static struct tag_total *total_of_tag(tag_list *tags, struct table *index, uint32_t tag)
{
    table_for_each_match (match, index, hash_pair(tag, 0))
        if (tags->items && tags->items[match.index].tag == tag)
            return &tags->items[match.index];

    table_add(index, hash_pair(tag, 0), (uint32_t)tags->count);
    struct tag_total *total = array_push(tags);
    total->tag = tag;
    return total;
}

static tag_list rank_tags(const struct selection *selection, const struct selected_heap *heap)
{
    size_t part_count = selection->metric == METRIC_PEAK ? 1 : heap->parts.count;
    struct table index = {0};
    tag_list tags = {0};

    for (size_t i = 0; i < part_count; i++) {
        array_for_each (site, &heap->parts.items[i].sites) {
            const struct tally *tally = selection_tally(selection, *site, selection->metric);
            if (selection_amount(selection, tally) == 0)
                continue;
            struct tag_total *total =
                total_of_tag(&tags, &index, selection->profile->sites.items[*site].tag);
            tally_add(&total->tally, tally);
            total->amount = selection_amount(selection, &total->tally);
        }
    }

    table_free(&index);
    if (tags.count)
        qsort(tags.items, tags.count, sizeof *tags.items, compare_tags);
    return tags;
}

static void write_tags(const struct terminal *terminal, const struct selected_heap *heap)
{
    const struct selection *selection = terminal->selection;
    size_t limit = terminal_row_limit(terminal, USUAL_ROWS);
    tag_list tags = rank_tags(selection, heap);
    struct tally rest = {0};
    size_t row = 0;

    if (tags.count == 1 && tags.items[0].tag == 0)
        tags.count = 0;
    if (tags.count) {
        fputc('\n', terminal->stream);
        terminal_write_title(terminal, "Tags", selection->metric);
    }
    for (; row < tags.count && row < limit; row++) {
        uint32_t tag = tags.items[row].tag;
        terminal_write_figures(terminal, heap, &tags.items[row].tally,
                               &heap->totals[selection->metric]);
        terminal_write(terminal, tag ? STYLE_PLAIN : STYLE_FAINT,
                       tag ? profile_text(selection->profile, tag) : "[no tag]");
        fputc('\n', terminal->stream);
    }

    for (size_t i = row; i < tags.count; i++)
        tally_add(&rest, &tags.items[i].tally);
    write_rest(terminal, heap, &rest, tags.count - row);
    array_free(&tags);
}

// The trends have a tree of their own, and two at once would double the memory.
static void write_from_tree(const struct terminal *terminal, const struct selected_heap *heap,
                            enum view view)
{
    const struct selection *selection = terminal->selection;
    struct call_tree tree;

    call_tree_init(&tree, selection,
                   CALL_TREE_HIGHEST_PEAK | (view == VIEW_TREE ? 0 : CALL_TREE_BY_LINE));
    call_tree_build(&tree, heap, selection->metric);
    if (view == VIEW_TREE)
        text_write_tree(terminal, &tree, heap);
    else
        write_ranking(terminal, &tree, heap, view == VIEW_STACKS);
    call_tree_free(&tree);
}

static void write_heap(const struct terminal *terminal, const struct selected_heap *heap)
{
    const struct selection *selection = terminal->selection;

    terminal_write_heap(terminal, heap, true);
    if (heap->totals[METRIC_ALLOCATED].blocks == 0 && heap->totals[selection->metric].bytes == 0 &&
        heap->totals[selection->metric].blocks == 0)
        return;

    if (selection->metric == METRIC_PEAK && heap->parts.count > 1 &&
        heap->totals[METRIC_PEAK].bytes > 0)
        write_peaks(terminal, heap);
    write_tags(terminal, heap);

    if (selection->query->as_tree) {
        write_from_tree(terminal, heap, VIEW_TREE);
        return;
    }
    write_from_tree(terminal, heap, VIEW_SITES);
    text_write_trends(terminal, heap);
    write_from_tree(terminal, heap, VIEW_STACKS);
}

int text_write(FILE *stream, const struct selection *selection)
{
    struct terminal terminal = terminal_open(stream, selection);

    terminal_write_heading(&terminal);
    array_for_each (heap, &selection->heaps)
        write_heap(&terminal, heap);
    return 0;
}

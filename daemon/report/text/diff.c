// A diff as text: for each heap its total, then the sites that grew and those that shrank.
#include <math.h>
#include <string.h>

#include "daemon/analysis/verdicts/wording.h"
#include "daemon/base/memory.h"
#include "daemon/report/text/terminal.h"
#include "daemon/report/text/text.h"

enum { USUAL_ROWS = 10, FIGURE_WIDTH = 10, NAMES_WIDTH = TERMINAL_WIDTH - 52 };

// The stacks that end in one function, called by one other.
struct row {
    uint32_t function, caller; // the caller may be PROFILE_NONE
    struct change change;
    bool is_noise;
};

typedef ARRAY(struct row) row_list;

struct listing {
    struct terminal terminal;
    const struct diff *diff;
    const struct diff_heap *heap;
    bool has_noise;
};

static struct row *row_of(row_list *rows, struct table *index, uint32_t function, uint32_t caller)
{
    uint64_t hash = hash_pair(function, caller);

    table_for_each_match (match, index, hash)
        if (rows->items && rows->items[match.index].function == function &&
            rows->items[match.index].caller == caller)
            return &rows->items[match.index];

    table_add(index, hash, (uint32_t)rows->count);
    struct row *row = array_push(rows);
    *row = (struct row){function, caller};
    return row;
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *first = left;
    const struct row *second = right;
    double difference = fabs(change_amount(&first->change)) - fabs(change_amount(&second->change));

    if (first->is_noise != second->is_noise)
        return first->is_noise ? 1 : -1;
    if (difference != 0)
        return difference > 0 ? -1 : 1;
    if (first->function != second->function)
        return first->function > second->function ? 1 : -1;
    return (first->caller > second->caller) - (first->caller < second->caller);
}

static row_list rank_rows(const struct diff_heap *heap)
{
    struct table index = {0};
    row_list rows = {0};

    array_for_each (node, &heap->nodes) {
        uint32_t caller = node->parent ? heap->nodes.items[node->parent].function : PROFILE_NONE;
        if (node->self.before != 0 || node->self.after != 0)
            change_add(&row_of(&rows, &index, node->function, caller)->change, &node->self);
    }
    table_free(&index);

    array_for_each (row, &rows)
        row->is_noise = diff_is_noise(heap, &row->change);
    if (rows.count)
        qsort(rows.items, rows.count, sizeof *rows.items, compare_rows);
    return rows;
}

static void write_figures(struct listing *listing, const struct change *change)
{
    const struct terminal *terminal = &listing->terminal;
    bool in_blocks = terminal->selection->query->in_blocks;
    bool is_noise = diff_is_noise(listing->heap, change);
    double margin = diff_margin(listing->heap, change);
    char text[3 * sizeof(struct units_text)];

    listing->has_noise |= is_noise;
    snprintf(text, sizeof text, "  %c %*s", is_noise ? '~' : ' ', FIGURE_WIDTH,
             wording_change(change_amount(change), in_blocks).text);
    terminal_write(terminal, is_noise ? STYLE_FAINT : STYLE_BOLD, text);

    snprintf(text, sizeof text, " %s%-*s", margin > 0 ? "±" : " ", FIGURE_WIDTH,
             margin > 0 ? wording_number(margin, in_blocks).text : "");
    terminal_write(terminal, STYLE_FAINT, text);
    fprintf(terminal->stream, " %*s → %-*s  ", FIGURE_WIDTH,
            wording_number(change->before, in_blocks).text, FIGURE_WIDTH,
            wording_number(change->after, in_blocks).text);
}

static void write_row(struct listing *listing, const struct row *row)
{
    const struct terminal *terminal = &listing->terminal;
    const struct diff_function *functions = listing->diff->functions.items;
    const struct diff_function *function = &functions[row->function];
    size_t room = NAMES_WIDTH;

    write_figures(listing, &row->change);
    terminal_write_fitted(terminal, STYLE_PLAIN, "", function->short_name, &room);
    terminal_write_fitted(terminal, STYLE_FAINT, "  ", function->file, &room);
    if (row->caller != PROFILE_NONE)
        terminal_write_fitted(terminal, STYLE_PLAIN, " ← ", functions[row->caller].short_name,
                              &room);
    fputc('\n', terminal->stream);
}

// The sites whose change has the given sign. Returns how many there are.
static size_t write_table(struct listing *listing, const row_list *rows, const char *title,
                          double sign)
{
    size_t limit = terminal_row_limit(&listing->terminal, USUAL_ROWS);
    struct change rest = {0};
    size_t count = 0;

    array_for_each (row, rows) {
        if (!(sign * change_amount(&row->change) > 0))
            continue;
        if (count++ == 0)
            terminal_write_subheading(&listing->terminal, title);
        if (count <= limit)
            write_row(listing, row);
        else
            change_add(&rest, &row->change);
    }

    // These were picked for their sign, so a margin would make chance look like a real change.
    if (count > limit)
        terminal_write_faint_line(
            &listing->terminal,
            memory_format(
                "    %*s%*s%s more", FIGURE_WIDTH,
                wording_change(change_amount(&rest), listing->diff->after->query->in_blocks).text,
                TERMINAL_WIDTH - NAMES_WIDTH - FIGURE_WIDTH - 4, "",
                units_count((double)(count - limit)).text));
    return count;
}

static void write_heap(struct listing *listing)
{
    const struct terminal *terminal = &listing->terminal;
    const struct diff_heap *heap = listing->heap;
    const struct change *total = &heap->nodes.items[0].total;
    row_list rows = rank_rows(heap);

    fputc('\n', terminal->stream);
    terminal_write(terminal, STYLE_HEAP, heap->name);
    fputs("  ", terminal->stream);
    terminal_write_faint_line(terminal, diff_describe_heap(listing->diff, heap));

    write_figures(listing, total);
    fputs("in all", terminal->stream);
    if (total->before > 0 && change_amount(total) != 0)
        fprintf(terminal->stream, " (%+.1f%%)", 100 * change_amount(total) / total->before);
    fputc('\n', terminal->stream);

    size_t grown = write_table(listing, &rows, "Grew", 1);
    size_t shrunk = write_table(listing, &rows, "Shrank", -1);
    if (grown + shrunk == 0)
        terminal_write_faint_line(terminal, memory_copy_text("    no site changed"));
    array_free(&rows);
}

int text_write_diff(FILE *stream, const struct diff *diff)
{
    struct listing listing = {terminal_open(stream, diff->after), diff};

    terminal_write(&listing.terminal, STYLE_BOLD, diff->before_name);
    fputs(" → ", stream);
    terminal_write(&listing.terminal, STYLE_BOLD, diff->after_name);
    fputs("  ", stream);
    terminal_write_faint_line(&listing.terminal, diff_describe(diff));
    terminal_write_notices(&listing.terminal, &diff->notices);

    array_for_each (heap, &diff->heaps) {
        listing.heap = heap;
        write_heap(&listing);
    }
    if (listing.has_noise) {
        fputc('\n', stream);
        terminal_write_faint_line(&listing.terminal,
                                  memory_copy_text("  ~ within the sampling error (95%)"));
    }
    return 0;
}

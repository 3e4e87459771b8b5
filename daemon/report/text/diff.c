// A diff as text: for each heap its total, then the sites that grew and those that shrank.

#include "daemon/analysis/verdicts/diff_ranking.h"
#include "daemon/base/memory.h"
#include "daemon/report/shared/wording.h"
#include "daemon/report/text/terminal.h"
#include "daemon/report/text/text.h"

enum { USUAL_ROWS = 10, USUAL_OWNERS = 3, FIGURE_WIDTH = 10, FIGURES_WIDTH = 52 };

struct listing {
    struct terminal terminal;
    const struct diff *diff;
    const struct diff_heap *heap;
    bool has_noise;
};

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

static void write_row(struct listing *listing, const struct diff_site *row, int indent)
{
    const struct terminal *terminal = &listing->terminal;
    const struct diff_function *functions = listing->diff->functions.items;
    const struct diff_function *function = &functions[row->function];
    size_t room = terminal_room(terminal, FIGURES_WIDTH + (size_t)indent);

    write_figures(listing, &row->change);
    fprintf(terminal->stream, "%*s", indent, "");
    terminal_write_fitted(terminal, STYLE_PLAIN, "", function->short_name, &room);
    terminal_write_fitted(terminal, STYLE_FAINT, "  ", function->file, &room);
    if (row->caller != PROFILE_NONE)
        terminal_write_fitted(terminal, STYLE_PLAIN, " ← ", functions[row->caller].short_name,
                              &room);
    fputc('\n', terminal->stream);
}

// Frees the ranking.
static void write_rows(struct listing *listing, struct diff_ranking *ranking, int indent)
{
    bool in_blocks = listing->diff->after->query->in_blocks;

    array_for_each (row, &ranking->rows)
        write_row(listing, row, indent);

    // These were picked for their sign, so a margin would make chance look like a real change.
    if (ranking->rest_count)
        terminal_write_faint_line(
            &listing->terminal,
            memory_format("    %*s%*s%s more", FIGURE_WIDTH,
                          wording_change(change_amount(&ranking->rest), in_blocks).text,
                          FIGURES_WIDTH - FIGURE_WIDTH - 4 + indent, "",
                          units_count((double)ranking->rest_count).text));
    array_free(&ranking->rows);
}

static void write_sites(struct listing *listing)
{
    static const char *const titles[DIFF_DIRECTIONS] = {"Grew", "Shrank"};
    const struct terminal *terminal = &listing->terminal;
    struct diff_ranking rankings[DIFF_DIRECTIONS];

    diff_rank(listing->heap, terminal_row_limit(terminal, USUAL_ROWS), rankings);
    if (rankings[DIFF_GREW].rows.count + rankings[DIFF_SHRANK].rows.count == 0)
        terminal_write_faint_line(terminal, memory_copy_text("    no site changed"));
    for (enum diff_direction direction = 0; direction < DIFF_DIRECTIONS; direction++) {
        if (rankings[direction].rows.count)
            terminal_write_subheading(terminal, titles[direction]);
        write_rows(listing, &rankings[direction], 0);
    }
}

// One site may be in several of a derived profile's groups, so each lists its own.
static void write_groups(struct listing *listing)
{
    const struct terminal *terminal = &listing->terminal;
    const struct diff_heap *heap = listing->heap;
    diff_groups groups = diff_changed_groups(heap);

    if (groups.count == 0)
        terminal_write_faint_line(terminal, memory_copy_text("    nothing changed"));
    else
        fputc('\n', terminal->stream);
    array_for_each (group, &groups) {
        const struct diff_node *node = &heap->nodes.items[*group];
        struct diff_ranking owners =
            diff_rank_group(heap, *group, terminal_row_limit(terminal, USUAL_OWNERS));

        write_figures(listing, &node->total);
        terminal_write(terminal, STYLE_BOLD, listing->diff->functions.items[node->function].name);
        fputc('\n', terminal->stream);
        write_rows(listing, &owners, 2);
    }
    array_free(&groups);
}

static void write_heap(struct listing *listing)
{
    const struct terminal *terminal = &listing->terminal;
    const struct diff_heap *heap = listing->heap;
    const struct change *total = &heap->nodes.items[0].total;

    fputc('\n', terminal->stream);
    terminal_write(terminal, STYLE_HEAP, heap->name);
    fputs("  ", terminal->stream);
    terminal_write_faint_line(terminal, wording_diff_heap(listing->diff, heap));

    write_figures(listing, total);
    fputs("in all", terminal->stream);
    if (total->before > 0 && change_amount(total) != 0)
        fprintf(terminal->stream, " (%+.1f%%)", percent_of(change_amount(total), total->before));
    fputc('\n', terminal->stream);

    if (listing->diff->after->derived)
        write_groups(listing);
    else
        write_sites(listing);
}

int text_write_diff(FILE *stream, const struct diff *diff)
{
    struct listing listing = {terminal_open(stream, diff->after), diff};

    terminal_write(&listing.terminal, STYLE_BOLD, diff->before_name);
    fputs(" → ", stream);
    terminal_write(&listing.terminal, STYLE_BOLD, diff->after_name);
    fputs("  ", stream);
    terminal_write_faint_line(&listing.terminal, wording_diff(diff));
    terminal_write_notices(&listing.terminal, diff_notices(diff));

    array_for_each (heap, &diff->heaps) {
        listing.heap = heap;
        if (!heap->is_covered)
            write_heap(&listing);
    }
    if (listing.has_noise) {
        fputc('\n', stream);
        terminal_write_faint_line(&listing.terminal,
                                  memory_copy_text("  ~ within the sampling error (95%)"));
    }
    return 0;
}

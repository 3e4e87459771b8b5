// A diff as text: for each heap its total, then the sites that grew and those that shrank.

#include "daemon/analysis/verdicts/diff_ranking.h"
#include "daemon/base/memory.h"
#include "daemon/report/shared/wording.h"
#include "daemon/report/text/terminal.h"
#include "daemon/report/text/text.h"

enum { USUAL_ROWS = 10, FIGURE_WIDTH = 10, NAMES_WIDTH = TERMINAL_WIDTH - 52 };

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

static void write_row(struct listing *listing, const struct diff_site *row)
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

// Frees the ranking.
static void write_table(struct listing *listing, const char *title, struct diff_ranking *ranking)
{
    bool in_blocks = listing->diff->after->query->in_blocks;

    if (ranking->rows.count)
        terminal_write_subheading(&listing->terminal, title);
    array_for_each (row, &ranking->rows)
        write_row(listing, row);

    // These were picked for their sign, so a margin would make chance look like a real change.
    if (ranking->rest_count)
        terminal_write_faint_line(
            &listing->terminal,
            memory_format("    %*s%*s%s more", FIGURE_WIDTH,
                          wording_change(change_amount(&ranking->rest), in_blocks).text,
                          TERMINAL_WIDTH - NAMES_WIDTH - FIGURE_WIDTH - 4, "",
                          units_count((double)ranking->rest_count).text));
    array_free(&ranking->rows);
}

static void write_heap(struct listing *listing)
{
    const struct terminal *terminal = &listing->terminal;
    const struct diff_heap *heap = listing->heap;
    const struct change *total = &heap->nodes.items[0].total;
    struct diff_ranking rankings[DIFF_DIRECTIONS];

    fputc('\n', terminal->stream);
    terminal_write(terminal, STYLE_HEAP, heap->name);
    fputs("  ", terminal->stream);
    terminal_write_faint_line(terminal, wording_diff_heap(listing->diff, heap));

    write_figures(listing, total);
    fputs("in all", terminal->stream);
    if (total->before > 0 && change_amount(total) != 0)
        fprintf(terminal->stream, " (%+.1f%%)", percent_of(change_amount(total), total->before));
    fputc('\n', terminal->stream);

    diff_rank(heap, terminal_row_limit(terminal, USUAL_ROWS), rankings);
    if (rankings[DIFF_GREW].rows.count + rankings[DIFF_SHRANK].rows.count == 0)
        terminal_write_faint_line(terminal, memory_copy_text("    no site changed"));
    write_table(listing, "Grew", &rankings[DIFF_GREW]);
    write_table(listing, "Shrank", &rankings[DIFF_SHRANK]);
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
        write_heap(&listing);
    }
    if (listing.has_noise) {
        fputc('\n', stream);
        terminal_write_faint_line(&listing.terminal,
                                  memory_copy_text("  ~ within the sampling error (95%)"));
    }
    return 0;
}

// The text report's answers to what keeps growing and what churns.
#include <ctype.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/escape.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/report/shared/answer_wording.h"
#include "daemon/report/shared/growth_wording.h"
#include "daemon/report/shared/leak_wording.h"
#include "daemon/report/shared/wording.h"
#include "daemon/report/text/parts.h"

enum { USUAL_ROWS = 5, SUSPECT_FRAMES = 5, DETAIL_INDENT = 4 };

static void write_sparkline(const struct terminal *terminal, const struct leak_suspect *suspect)
{
    static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    double highest = 1;

    for (int i = 0; i < GROWTH_LEVELS; i++)
        highest = fmax(highest, suspect->points[i]);
    for (int i = 0; i < GROWTH_LEVELS; i++)
        fputs(bars[lrint(fmin(fmax(7 * suspect->points[i] / highest, 0), 7))], terminal->stream);
}

void text_end_suspect(const struct terminal *terminal, const struct selected_heap *heap,
                      const struct leak_suspect *suspect)
{
    char *reach = wording_reach(terminal->selection->profile, &suspect->reach);

    fprintf(terminal->stream, "%*s", TERMINAL_FIGURES_WIDTH, "");
    if (*reach) {
        terminal_write(terminal, reach_is_lost(&suspect->reach) ? STYLE_WARNING : STYLE_BOLD,
                       reach);
        terminal_write(terminal, STYLE_FAINT, " · ");
    }
    terminal_write_faint_line(terminal, wording_course(heap, suspect));
    free(reach);
}

void text_begin_suspect(const struct terminal *terminal, const struct selected_heap *heap,
                        const struct leak_suspect *suspect)
{
    char rate[sizeof(struct units_text)];

    fputs("  ", terminal->stream);
    write_sparkline(terminal, suspect);
    snprintf(rate, sizeof rate, "%13s", wording_rate(suspect->rate).text);
    terminal_write(terminal, STYLE_WARNING, rate);

    // A rate read from snapshots is not exact, even where the bytes are.
    if (heap->is_sampled)
        terminal_write_uncertainty(terminal, heap, &suspect->growth, false);
    else
        fprintf(terminal->stream, "%*s", TERMINAL_UNCERTAINTY_WIDTH + 1, "");
    fputc(' ', terminal->stream);
}

static void write_suspect(const struct terminal *terminal, const struct trends *trends,
                          const struct selected_heap *heap, const struct leak_suspect *suspect)
{
    text_begin_suspect(terminal, heap, suspect);
    if (suspect->has_many_callers) {
        terminal_write_site(terminal, &trends->tree, suspect->node, 0);
        terminal_write_faint_line(terminal,
                                  memory_format("%*s← %s different stacks", TERMINAL_FIGURES_WIDTH,
                                                "", units_count(suspect->stacks).text));
    } else {
        terminal_write_stack(terminal, &trends->tree, suspect->node, SUSPECT_FRAMES);
    }
    text_end_suspect(terminal, heap, suspect);
}

void text_begin_churner(const struct terminal *terminal, const struct selected_heap *heap,
                        const struct churn_site *site)
{
    const struct tally *blocks = &site->short_lived;

    fprintf(terminal->stream, "  %6.1f%% %13s", site->percent, units_count(blocks->blocks).text);
    terminal_write_uncertainty(terminal, heap, blocks, true);
    fputc(' ', terminal->stream);
}

static void write_churner(const struct terminal *terminal, const struct trends *trends,
                          const struct selected_heap *heap, const struct churn_site *site)
{
    text_begin_churner(terminal, heap, site);
    terminal_write_site(terminal, &trends->tree, site->node, CHURN_CALLERS);
    fprintf(terminal->stream, "%*s", TERMINAL_FIGURES_WIDTH, "");
    terminal_write_faint_line(terminal, wording_churn(site));
}

// It breaks the text between words.
void text_write_paragraph(const struct terminal *terminal, char *text)
{
    for (const char *rest = text; *rest;) {
        size_t length =
            escape_fitting(rest, MIN(terminal->width, TERMINAL_PROSE_WIDTH) - DETAIL_INDENT);
        const char *space = rest[length] ? memrchr(rest, ' ', length + 1) : NULL;

        // A number stays with its unit.
        if (space && space > rest && isdigit((unsigned char)space[-1]))
            space = memrchr(rest, ' ', (size_t)(space - rest));
        if (space)
            length = (size_t)(space - rest);
        terminal_write_faint_line(terminal,
                                  memory_format("%*s%.*s", DETAIL_INDENT, "", (int)length, rest));
        rest += length + (space != NULL);
    }
    free(text);
}

// Returns how many rows to write.
static size_t begin_table(const struct terminal *terminal, const char *title, size_t count,
                          const char *why_none)
{
    size_t limit = terminal_row_limit(terminal, USUAL_ROWS);

    terminal_write_subheading(terminal, title);
    if (count == 0)
        text_write_paragraph(terminal, memory_copy_text(why_none));
    return count < limit ? count : limit;
}

void text_write_trends(const struct terminal *terminal, const struct selected_heap *heap)
{
    struct trends trends;

    trends_make(&trends, terminal->selection, heap, WHOLE_STACKS);

    char *why_none = wording_no_suspects(&trends);
    size_t rows = begin_table(terminal, "Leak suspects: live bytes that keep rising",
                              trends.suspects.count, why_none);
    for (size_t i = 0; i < rows; i++)
        write_suspect(terminal, &trends, heap, &trends.suspects.items[i]);
    terminal_write_more(terminal, trends.suspects.count - rows);
    if (rows && heap_is_mallocs(heap->name) && terminal->selection->profile->scans.count == 0)
        text_write_paragraph(terminal,
                             memory_copy_text("Record with --leaks to tell a leak from a cache."));
    text_write_paragraph(terminal, wording_turnover(&trends));
    free(why_none);

    rows = begin_table(terminal, "Churn: blocks freed within 1 ms, against all blocks allocated",
                       trends.churners.count, wording_no_churn(&trends));
    for (size_t i = 0; i < rows; i++)
        write_churner(terminal, &trends, heap, &trends.churners.items[i]);
    terminal_write_more(terminal, trends.churners.count - rows);

    trends_free(&trends);
}

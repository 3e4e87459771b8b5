// The text report's answers to what keeps growing and what churns.
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "daemon/base/escape.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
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

static void write_course(const struct terminal *terminal, const struct selected_heap *heap,
                         const struct leak_suspect *suspect)
{
    char *text = memory_format(
        "%*s%s at %s, %s at %s", TERMINAL_FIGURES_WIDTH, "",
        units_bytes(suspect->points[suspect->onset]).text, units_time(suspect->from).text,
        units_bytes(suspect->points[GROWTH_LEVELS - 1]).text, units_time(suspect->to).text);
    char *reach = wording_reach(terminal->selection->profile, &suspect->reach);

    if (suspect->is_freed_later)
        phrase_add(&text, ", ", "then freed");
    if (heap->parts.count > 1)
        phrase_add(&text, " ", "in pid %u", suspect->process->pid);
    terminal_write_faint_line(terminal, text);
    if (*reach) {
        fprintf(terminal->stream, "%*s", TERMINAL_FIGURES_WIDTH, "");
        terminal_write(terminal, reach_is_lost(&suspect->reach) ? STYLE_WARNING : STYLE_BOLD,
                       reach);
        fputc('\n', terminal->stream);
    }
    free(reach);
}

static void write_suspect(const struct terminal *terminal, const struct trends *trends,
                          const struct selected_heap *heap, const struct leak_suspect *suspect)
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

    if (suspect->stacks > 1) {
        terminal_write_frame(terminal, &trends->tree, suspect->node, TERMINAL_NAMES_WIDTH);
        terminal_write_faint_line(terminal,
                                  memory_format("%*s← %s different stacks", TERMINAL_FIGURES_WIDTH,
                                                "", units_count(suspect->stacks).text));
    } else {
        terminal_write_stack(terminal, &trends->tree, suspect->node, SUSPECT_FRAMES);
    }
    write_course(terminal, heap, suspect);
}

static void write_churner(const struct terminal *terminal, const struct trends *trends,
                          const struct selected_heap *heap, const struct churn_site *site)
{
    const struct tally *blocks = &site->short_lived;

    fprintf(terminal->stream, "  %6.1f%% %13s", site->percent, units_count(blocks->blocks).text);
    terminal_write_uncertainty(terminal, heap, blocks, true);
    fputc(' ', terminal->stream);
    terminal_write_site(terminal, &trends->tree, site->node, CHURN_CALLERS);
    terminal_write_faint_line(terminal, memory_format("%*s%s on average, most freed within %s",
                                                      TERMINAL_FIGURES_WIDTH, "",
                                                      units_bytes(site->mean_size).text,
                                                      wording_lifetime(site->median_lifetime)));
}

// Breaks the text between words, and frees it.
static void write_paragraph(const struct terminal *terminal, char *text)
{
    for (const char *rest = text; *rest;) {
        size_t length = escape_fitting(rest, TERMINAL_WIDTH - DETAIL_INDENT);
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
        write_paragraph(terminal, memory_copy_text(why_none));
    return count < limit ? count : limit;
}

void text_write_trends(const struct terminal *terminal, const struct selected_heap *heap)
{
    struct trends trends;

    trends_make(&trends, terminal->selection, heap);

    char *why_none = wording_no_suspects(&trends);
    size_t rows = begin_table(terminal, "Leak suspects: live bytes that keep rising",
                              trends.suspects.count, why_none);
    for (size_t i = 0; i < rows; i++)
        write_suspect(terminal, &trends, heap, &trends.suspects.items[i]);
    terminal_write_more(terminal, trends.suspects.count - rows);
    if (rows && heap_is_mallocs(heap->name) && terminal->selection->profile->scans.count == 0)
        write_paragraph(terminal,
                        memory_copy_text("Record with --leaks to tell a leak from a cache."));
    write_paragraph(terminal, wording_turnover(&trends));
    free(why_none);

    rows = begin_table(terminal, "Churn: blocks freed within 1 ms, against all blocks allocated",
                       trends.churners.count, wording_no_churn(&trends));
    for (size_t i = 0; i < rows; i++)
        write_churner(terminal, &trends, heap, &trends.churners.items[i]);
    terminal_write_more(terminal, trends.churners.count - rows);

    trends_free(&trends);
}

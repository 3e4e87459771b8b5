#include "daemon/report/text/terminal.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "daemon/analysis/verdicts/findings.h"
#include "daemon/base/escape.h"
#include "daemon/base/memory.h"
#include "daemon/report/shared/wording.h"

enum { LEAST_WIDTH = 80, UNLIMITED_WIDTH = 1 << 30 };
enum { SHORTEST_SUBJECT = 40, SHORTEST_CLIP = 8, TOTAL_WIDTH = 55, TOTAL_INDENT = 13 };

struct terminal terminal_open(FILE *stream, const struct selection *selection)
{
    const char *refusal = getenv("NO_COLOR");
    const char *kind = getenv("TERM");
    bool is_wanted = !(refusal && *refusal) && !(kind && strcmp(kind, "dumb") == 0);
    struct terminal terminal = {stream, false, selection, UNLIMITED_WIDTH};
    struct winsize size;

    if (ioctl(fileno(stream), TIOCGWINSZ, &size) == 0) {
        terminal.has_colour = is_wanted;
        terminal.width = size.ws_col ? MAX(size.ws_col, LEAST_WIDTH) : TERMINAL_PROSE_WIDTH;
    }
    return terminal;
}

static size_t write_clipped(const struct terminal *terminal, enum style style, const char *text,
                            size_t limit)
{
    static const char *const codes[] = {"0", "1", "2", "1;36", "1;33"};
    bool is_styled = terminal->has_colour && style != STYLE_PLAIN;

    if (is_styled)
        fprintf(terminal->stream, "\033[%sm", codes[style]);
    size_t width = escape_write_clipped(terminal->stream, ESCAPE_TERMINAL, text, limit);
    if (is_styled)
        fputs("\033[0m", terminal->stream);
    return width;
}

void terminal_write(const struct terminal *terminal, enum style style, const char *text)
{
    write_clipped(terminal, style, text, SIZE_MAX);
}

// Writes a remark at the end of a line, and frees it.
static void write_aside(const struct terminal *terminal, char *text)
{
    if (*text) {
        fputs("  ", terminal->stream);
        terminal_write(terminal, STYLE_FAINT, text);
    }
    free(text);
}

void terminal_write_fitted(const struct terminal *terminal, enum style style, const char *separator,
                           const char *text, size_t *room)
{
    size_t length = escape_width(text);
    size_t needed = strlen(separator) + (length < SHORTEST_CLIP ? length : SHORTEST_CLIP);

    if (length == 0)
        return;
    if (*room < needed) {
        *room = 0;
        return;
    }
    if (*separator)
        *room -= write_clipped(terminal, STYLE_FAINT, separator, *room);

    char *end = escape_keep_end(text, *room);
    *room -= write_clipped(terminal, style, end, *room);
    free(end);
}

void terminal_write_faint_line(const struct terminal *terminal, char *text)
{
    terminal_write(terminal, STYLE_FAINT, text);
    fputc('\n', terminal->stream);
    free(text);
}

static void write_notice(const struct terminal *terminal, const struct notice *notice)
{
    static const char *const marks[] = {FINDING_CALL, FINDING_EARLIER_CALL};
    char *text = memory_copy_text(notice->text);
    char *line = text;

    for (size_t i = 0; i < COUNT_OF(marks) && notice->is_finding; i++) {
        char *mark = strstr(line, marks[i]);
        if (!mark)
            continue;
        *mark = '\0';
        terminal_write(terminal, STYLE_PLAIN, line);
        fputs("\n    ", terminal->stream);
        line = mark + strlen("; ");
    }
    terminal_write(terminal, STYLE_PLAIN, line);
    fputc('\n', terminal->stream);
    free(text);
}

void terminal_write_notices(const struct terminal *terminal, notice_list notices)
{
    array_for_each (notice, &notices) {
        fputs("  ", terminal->stream);
        terminal_write(terminal, notice_is_grave(notice) ? STYLE_WARNING : STYLE_BOLD,
                       notice_kind(notice));
        fputs(": ", terminal->stream);
        write_notice(terminal, notice);
    }
    notices_free(&notices);
}

void terminal_write_heading(const struct terminal *terminal)
{
    char *circumstances = wording_circumstances(terminal->selection);
    size_t taken = strlen(circumstances) + 2;
    const char *subject = wording_subject(terminal->selection);
    size_t least = strlen(subject) < SHORTEST_SUBJECT ? strlen(subject) : SHORTEST_SUBJECT;
    bool is_one_line = taken + least <= terminal->width;
    size_t room = terminal_room(terminal, is_one_line ? taken : 0);

    terminal_write_fitted(terminal, STYLE_BOLD, "", subject, &room);
    if (!is_one_line)
        fputc('\n', terminal->stream);
    write_aside(terminal, circumstances);
    fputc('\n', terminal->stream);
}

static void write_uncertainty(const struct terminal *terminal, const char *text)
{
    fputc(' ', terminal->stream);
    size_t width = write_clipped(terminal, STYLE_FAINT, text, TERMINAL_UNCERTAINTY_WIDTH);
    fprintf(terminal->stream, "%*s", (int)(TERMINAL_UNCERTAINTY_WIDTH - width), "");
}

void terminal_write_uncertainty(const struct terminal *terminal, const struct selected_heap *heap,
                                const struct tally *tally, bool in_blocks)
{
    write_uncertainty(terminal,
                      wording_uncertainty(terminal->selection, heap, tally, in_blocks).text);
}

static void write_total(const struct terminal *terminal, const struct selected_heap *heap,
                        enum metric metric)
{
    const struct selection *selection = terminal->selection;
    const struct tally *total = &heap->totals[metric];
    bool is_left_over = metric == METRIC_LIVE && selection->is_after_run;
    struct units_text blocks = units_count(total->blocks);
    char bytes[sizeof(struct units_text)];
    size_t width = TOTAL_WIDTH;

    snprintf(bytes, sizeof bytes, "%10s", units_bytes(total->bytes).text);
    fprintf(terminal->stream, "  %-11s", is_left_over ? "still live" : metric_name(metric));
    terminal_write(terminal, STYLE_BOLD, bytes);
    if (!(selection->profile->lacks & LACKS_BLOCKS)) {
        terminal_write_uncertainty(terminal, heap, total, false);
        fprintf(terminal->stream, "%11s block%s", blocks.text, strcmp(blocks.text, "1") ? "s" : "");
    }
    if (selection_precision(selection, heap, total) == PRECISION_SAMPLED && total->samples) {
        struct units_text interval = wording_uncertainty(selection, heap, total, true);
        fputc(' ', terminal->stream);
        width += 1 + write_clipped(terminal, STYLE_FAINT, interval.text, SIZE_MAX);
    }
    if (metric == METRIC_PEAK) {
        char *remark = wording_peak(selection, heap);
        if (strlen(remark) > terminal_room(terminal, width))
            fprintf(terminal->stream, "\n%*s", TOTAL_INDENT, "");
        write_aside(terminal, remark);
    }
    fputc('\n', terminal->stream);
}

static void write_footprint(const struct terminal *terminal, const struct selected_heap *heap)
{
    char *text = wording_footprint(terminal->selection, heap);
    char *aside = strlen(text) + TOTAL_INDENT + 2 > terminal->width ? strstr(text, "; ") : NULL;

    if (aside)
        *aside = '\0';
    if (*text)
        fprintf(terminal->stream, "  %-11s%*s%s\n", "footprint",
                10 - (int)(strstr(text, " requested") - text), "", text);
    if (aside)
        fprintf(terminal->stream, "%*s %s\n", TOTAL_INDENT, "", aside + 1);
    free(text);
}

void terminal_write_heap(const struct terminal *terminal, const struct selected_heap *heap,
                         bool with_footprint)
{
    fputc('\n', terminal->stream);
    terminal_write(terminal, STYLE_HEAP, heap->name);
    write_aside(terminal, wording_sampling(heap));
    fputc('\n', terminal->stream);

    for (enum metric metric = 0; heap->has_figures && metric < METRIC_COUNT; metric++)
        if (selection_heap_has(terminal->selection, heap, metric))
            write_total(terminal, heap, metric);
    if (heap->has_figures && with_footprint)
        write_footprint(terminal, heap);
}

void terminal_write_title(const struct terminal *terminal, const char *title, enum metric metric)
{
    char *when = wording_metric(terminal->selection, metric);
    bool in_blocks = terminal->selection->query->in_blocks;
    char *text = strcmp(when, metric_name(metric)) == 0
                     ? memory_format("  %s by %s %s", title, when, in_blocks ? "blocks" : "bytes")
                     : memory_format("  %s %s%s", title, when, in_blocks ? ", in blocks" : "");

    terminal_write(terminal, STYLE_BOLD, text);
    fputc('\n', terminal->stream);
    free(text);
    free(when);
}

void terminal_write_subheading(const struct terminal *terminal, const char *title)
{
    fputs("\n  ", terminal->stream);
    terminal_write(terminal, STYLE_BOLD, title);
    fputc('\n', terminal->stream);
}

size_t terminal_row_limit(const struct terminal *terminal, size_t usual)
{
    return terminal->selection->query->top ? terminal->selection->query->top : usual;
}

void terminal_write_more(const struct terminal *terminal, size_t count)
{
    if (count)
        terminal_write_faint_line(terminal, memory_format("%*s%s more", TERMINAL_FIGURES_WIDTH, "",
                                                          units_count((double)count).text));
}

void terminal_write_share(const struct terminal *terminal, double amount, double whole,
                          const char *uncertainty)
{
    fprintf(terminal->stream, "  %6.1f%% %13s", percent_of(amount, whole),
            wording_number(amount, terminal->selection->query->in_blocks).text);
    write_uncertainty(terminal, uncertainty);
    fputc(' ', terminal->stream);
}

void terminal_write_figures(const struct terminal *terminal, const struct selected_heap *heap,
                            const struct tally *tally, const struct tally *whole)
{
    const struct selection *selection = terminal->selection;
    bool in_blocks = selection->query->in_blocks;

    terminal_write_share(terminal, selection_amount(selection, tally),
                         selection_amount(selection, whole),
                         wording_uncertainty(selection, heap, tally, in_blocks).text);
}

void terminal_write_rest(const struct terminal *terminal, const struct selected_heap *heap,
                         const struct ranking *ranking, const struct tally *whole)
{
    if (ranking->rest_count == 0)
        return;
    terminal_write_figures(terminal, heap, &ranking->rest, whole);
    terminal_write_faint_line(
        terminal, memory_format("%s more", units_count((double)ranking->rest_count).text));
}

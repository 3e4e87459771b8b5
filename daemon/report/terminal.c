#include "daemon/report/terminal.h"

#include <string.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/report/escape.h"
#include "daemon/report/wording.h"

enum { LONGEST_SUBJECT = 72, LONGEST_NAME = 100, UNCERTAINTY_WIDTH = 11 };

struct terminal terminal_open(FILE *stream, const struct selection *selection)
{
    const char *refusal = getenv("NO_COLOR");
    const char *kind = getenv("TERM");
    bool is_wanted = !(refusal && *refusal) && !(kind && strcmp(kind, "dumb") == 0);

    return (struct terminal){stream, is_wanted && isatty(fileno(stream)), selection};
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

static void write_notices(const struct terminal *terminal, notice_list *notices)
{
    array_for_each (notice, notices) {
        fputs("  ", terminal->stream);
        terminal_write(terminal, notice->is_loss ? STYLE_WARNING : STYLE_BOLD, notice_kind(notice));
        fputs(": ", terminal->stream);
        terminal_write(terminal, STYLE_PLAIN, notice->text);
        fputc('\n', terminal->stream);
    }
    notices_free(notices);
}

void terminal_write_heading(const struct terminal *terminal)
{
    notice_list notices = {0};

    write_clipped(terminal, STYLE_BOLD, wording_subject(terminal->selection), LONGEST_SUBJECT);
    write_aside(terminal, wording_circumstances(terminal->selection));
    fputc('\n', terminal->stream);

    notices_of_profile(&notices, terminal->selection);
    write_notices(terminal, &notices);
}

static void write_uncertainty(const struct terminal *terminal, const struct selected_heap *heap,
                              const struct tally *tally, bool in_blocks)
{
    struct units_text text = wording_uncertainty(terminal->selection, heap, tally, in_blocks);

    fputc(' ', terminal->stream);
    size_t width = write_clipped(terminal, STYLE_FAINT, text.text, UNCERTAINTY_WIDTH);
    fprintf(terminal->stream, "%*s", (int)(UNCERTAINTY_WIDTH - width), "");
}

static void write_total(const struct terminal *terminal, const struct selected_heap *heap,
                        enum metric metric)
{
    const struct selection *selection = terminal->selection;
    const struct tally *total = &heap->totals[metric];
    bool is_left_over = metric == METRIC_LIVE && selection->query->moment != MOMENT_SNAPSHOT &&
                        selection->profile->is_launch && selection->profile->is_finished;
    struct units_text blocks = units_count(total->blocks);
    char bytes[sizeof(struct units_text)];

    snprintf(bytes, sizeof bytes, "%10s", units_bytes(total->bytes).text);
    fprintf(terminal->stream, "  %-11s", is_left_over ? "still live" : metric_name(metric));
    terminal_write(terminal, STYLE_BOLD, bytes);
    write_uncertainty(terminal, heap, total, false);
    fprintf(terminal->stream, "%11s block%s", blocks.text, strcmp(blocks.text, "1") ? "s" : "");
    if (metric == METRIC_PEAK)
        write_aside(terminal, wording_peak(selection, heap));
    fputc('\n', terminal->stream);
}

void terminal_write_heap(const struct terminal *terminal, const struct selected_heap *heap)
{
    notice_list notices = {0};
    bool has_figures = false;

    fputc('\n', terminal->stream);
    terminal_write(terminal, STYLE_HEAP, heap->name);
    write_aside(terminal, wording_sampling(heap));
    fputc('\n', terminal->stream);

    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        has_figures |= heap->totals[metric].blocks != 0 || heap->totals[metric].bytes != 0;
    for (enum metric metric = 0; has_figures && metric < METRIC_COUNT; metric++)
        if (selection_has(terminal->selection, metric))
            write_total(terminal, heap, metric);

    notices_of_heap(&notices, terminal->selection, heap);
    write_notices(terminal, &notices);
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

void terminal_write_figures(const struct terminal *terminal, const struct selected_heap *heap,
                            const struct tally *tally, const struct tally *whole)
{
    const struct selection *selection = terminal->selection;
    bool in_blocks = selection->query->in_blocks;
    double amount = selection_amount(selection, tally);
    double total = selection_amount(selection, whole);

    fprintf(terminal->stream, "  %6.1f%% %13s", total ? 100 * amount / total : 0,
            in_blocks ? units_count(amount).text : units_bytes(amount).text);
    write_uncertainty(terminal, heap, tally, in_blocks);
    fputc(' ', terminal->stream);
}

void terminal_write_function(const struct terminal *terminal, enum style style,
                             const struct call_tree *tree, uint32_t node)
{
    write_clipped(terminal, style, call_tree_function(tree, node)->short_name, LONGEST_NAME);
}

void terminal_write_place(const struct terminal *terminal, const struct call_tree *tree,
                          uint32_t node)
{
    const struct profile *profile = terminal->selection->profile;
    const struct frame *frame = call_tree_frame(tree, node);
    const char *file = basename(profile_text(profile, frame->file));
    const char *module = basename(profile_text(profile, frame->module));
    const char *name = call_tree_function(tree, node)->name;
    size_t length = strlen(module);

    if (*file && frame->line)
        write_aside(terminal, memory_format("%s:%u", file, frame->line));
    else if (*file || strncmp(name, module, length) != 0 || name[length] != '+')
        write_aside(terminal, memory_copy_text(*file ? file : module));
}

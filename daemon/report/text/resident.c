// The account of resident memory in full: each part, with its owners under it.
#include "daemon/base/memory.h"
#include "daemon/report/shared/resident_wording.h"
#include "daemon/report/shared/wording.h"
#include "daemon/report/text/parts.h"

enum { USUAL_OWNERS = 5, INDENT = 2 };

void text_write_resident_total(const struct terminal *terminal)
{
    const struct selection *selection = terminal->selection;

    fputc('\n', terminal->stream);
    terminal_write(terminal, STYLE_HEAP, selection->heaps.items[0].name);
    fputs("  ", terminal->stream);
    terminal_write(terminal, STYLE_BOLD,
                   units_bytes((double)selection->derived->choice.total).text);
    fputs("  ", terminal->stream);

    char *text = wording_resident(selection);
    terminal_write(terminal, STYLE_FAINT, text);
    free(text);
}

void text_write_owner(const struct terminal *terminal, const struct resident_summary *summary,
                      enum resident_part part, const struct resident_owner *owner, size_t callers,
                      size_t room)
{
    char *label = wording_owner_label(owner);

    terminal_write_fitted(terminal, STYLE_PLAIN, "", label, &room);
    if (owner->node) {
        terminal_write_fitted(terminal, STYLE_FAINT, "",
                              *label ? ": " : wording_owner_role(summary, part, owner), &room);
        terminal_write_calls(terminal, &summary->tree, owner->node, callers, room);
    }
    free(label);
}

void text_write_advice(const struct terminal *terminal, const struct resident_summary *summary)
{
    array_for_each (advice, &summary->advice) {
        char *text = wording_advice(summary, advice);
        fputs("  ", terminal->stream);
        terminal_write(terminal, STYLE_BOLD, "advice");
        fputs(": ", terminal->stream);
        terminal_write(terminal, STYLE_PLAIN, text);
        fputc('\n', terminal->stream);
        free(text);
    }
}

static void begin_owner(const struct terminal *terminal, const struct resident_summary *summary,
                        enum resident_part part, const struct resident_owner *owner)
{
    terminal_write_share(terminal, owner->tally.bytes, summary->heap->totals[METRIC_LIVE].bytes,
                         wording_owner_uncertainty(summary, part, owner).text);
    fprintf(terminal->stream, "%*s", INDENT, "");
}

static void write_part(const struct terminal *terminal, const struct resident_summary *summary,
                       const struct resident_summary_part *part)
{
    terminal_write_figures(terminal, summary->heap, &part->tally,
                           &summary->heap->totals[METRIC_LIVE]);
    terminal_write(terminal, STYLE_BOLD, part_name(part->part));
    array_for_each (heap, &part->heaps) {
        terminal_write(terminal, STYLE_PLAIN, heap == part->heaps.items ? ", of which " : ", ");
        terminal_write(terminal, STYLE_HEAP, heap->heap);
        fprintf(terminal->stream, " %s", units_bytes(heap->tally.bytes).text);
    }
    fputc('\n', terminal->stream);

    array_for_each (owner, &part->owners) {
        begin_owner(terminal, summary, part->part, owner);
        text_write_owner(terminal, summary, part->part, owner, RESIDENT_CALLERS,
                         terminal_room(terminal, TERMINAL_FIGURES_WIDTH + INDENT));
        fputc('\n', terminal->stream);
    }
    if (part->rest_count) {
        begin_owner(terminal, summary, part->part, &(struct resident_owner){0, "", "", part->rest});
        terminal_write_faint_line(
            terminal, memory_format("%s more", units_count((double)part->rest_count).text));
    }
}

// Makes the summary that it shows.
static void write_parts(const struct terminal *terminal, struct resident_summary *summary)
{
    const struct selection *selection = terminal->selection;

    resident_summary_make(summary, selection, RESIDENT_CALLERS,
                          terminal_row_limit(terminal, USUAL_OWNERS));
    if (!selection->query->top)
        resident_drop_minor_owners(summary);
    array_for_each (part, &summary->parts)
        write_part(terminal, summary, part);
}

void text_write_resident(const struct terminal *terminal)
{
    const struct selection *selection = terminal->selection;
    const struct selected_heap *heap = &selection->heaps.items[0];
    struct resident_summary summary;

    text_write_resident_total(terminal);
    fputc('\n', terminal->stream);
    terminal_write_notices(terminal, notices_of_heap(selection, heap));
    if (selection->query->as_tree) {
        text_write_tree(terminal, heap);
        return;
    }

    write_parts(terminal, &summary);
    if (heap->parts.count > 1)
        text_write_processes(terminal);
    if (summary.advice.count)
        fputc('\n', terminal->stream);
    text_write_advice(terminal, &summary);
    resident_summary_free(&summary);
}

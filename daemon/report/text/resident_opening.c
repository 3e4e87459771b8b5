// The account of resident memory in a few lines, with which other reports open.
//
// Scripts pick out the heaps' rows by their shape, "12.5% ... site", so these start with a size.
#include <string.h>

#include "daemon/base/escape.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/report/shared/resident_wording.h"
#include "daemon/report/shared/wording.h"
#include "daemon/report/text/parts.h"
#include "daemon/report/text/text.h"

enum { OWNERS = 2, SMALL_PARTS = 3, FIGURES_WIDTH = 19, NAME_WIDTH = 20 };

static size_t room_for_owners(const struct terminal *terminal)
{
    return terminal_room(terminal, FIGURES_WIDTH + NAME_WIDTH);
}

static void write_figures(const struct terminal *terminal, const struct resident_summary *summary,
                          double bytes)
{
    fprintf(terminal->stream, "  %10s %3.0f%%  ", units_bytes(bytes).text,
            percent_of(bytes, summary->heap->totals[METRIC_LIVE].bytes));
}

// " (1.50 MiB ±3.1%)". The caller frees it. It is empty if it would add nothing, or mislead.
static char *describe_amount(const struct resident_summary *summary,
                             const struct resident_summary_part *part,
                             const struct resident_owner *owner)
{
    struct units_text bytes = units_bytes(owner->tally.bytes);

    if (summary->ranks_pins && resident_is_pin(part->part, owner))
        return memory_copy_text("");
    if (owner->tally.bytes_variance > 0)
        return memory_format(" (%s %s)", bytes.text,
                             wording_owner_uncertainty(summary, part->part, owner).text);
    if (strcmp(bytes.text, units_bytes(part->tally.bytes).text) == 0)
        return memory_copy_text("");
    return memory_format(" (%s)", bytes.text);
}

// The first line follows the part's name, and the others line up under it.
static void begin_line(const struct terminal *terminal, size_t *column)
{
    size_t start = FIGURES_WIDTH + NAME_WIDTH;

    if (*column == SIZE_MAX)
        fprintf(terminal->stream, "\n%*s", (int)start, "");
    else
        fprintf(terminal->stream, "%*s", *column + 2 < start ? (int)(start - *column) : 2, "");
    *column = SIZE_MAX;
}

static void write_heaps(const struct terminal *terminal, const struct resident_summary *summary,
                        const struct resident_summary_part *part, size_t *column)
{
    for (size_t i = 0; i < part->heaps.count && i < OWNERS; i++) {
        const struct resident_owner *heap = &part->heaps.items[i];
        if (!resident_matters(summary, &heap->tally))
            break;
        if (i == 0)
            begin_line(terminal, column);
        terminal_write(terminal, STYLE_PLAIN, i == 0 ? "of which " : ", ");
        terminal_write(terminal, STYLE_HEAP, heap->heap);
        fprintf(terminal->stream, " %s", units_bytes(heap->tally.bytes).text);
    }
}

// Two owners that are only names share a line, if they fit.
static void write_owners(const struct terminal *terminal, const struct resident_summary *summary,
                         const struct resident_summary_part *part, size_t *column)
{
    size_t spare = 0;

    array_for_each (each, &part->owners) {
        struct resident_owner owner = *each;
        if (part->part == PART_FILES && *owner.label)
            owner.node = 0;

        char *amount = describe_amount(summary, part, &owner);
        char *label = wording_owner_label(&owner);
        size_t width =
            owner.node ? room_for_owners(terminal) : escape_width(label) + escape_width(amount) + 2;
        bool follows = width <= spare;

        if (follows || each == part->owners.items || resident_stands_out(summary, &owner.tally)) {
            if (follows)
                fputs(", ", terminal->stream);
            else
                begin_line(terminal, column);
            text_write_owner(terminal, summary, part->part, &owner, RESIDENT_CALLERS,
                             room_for_owners(terminal) - escape_width(amount));
            terminal_write(terminal, STYLE_FAINT, amount);
            spare = width < room_for_owners(terminal) ? room_for_owners(terminal) - width : 0;
        }
        free(amount);
        free(label);
    }
}

static void write_part(const struct terminal *terminal, const struct resident_summary *summary,
                       const struct resident_summary_part *part)
{
    char *name = memory_copy_text(part_name(part->part));

    if (resident_error_shows(summary, &part->tally))
        phrase_add(
            &name, " ", "%s",
            wording_uncertainty(summary->selection, summary->heap, &part->tally, false).text);
    write_figures(terminal, summary, part->tally.bytes);
    terminal_write(terminal, STYLE_BOLD, name);

    size_t column = FIGURES_WIDTH + escape_width(name);
    write_heaps(terminal, summary, part, &column);
    write_owners(terminal, summary, part, &column);
    fputc('\n', terminal->stream);
    free(name);
}

static void write_parts(const struct terminal *terminal, const struct resident_summary *summary)
{
    char *names = memory_copy_text("");
    double rest = 0;

    array_for_each (part, &summary->parts) {
        bool is_last = part == &summary->parts.items[summary->parts.count - 1];
        if (resident_matters(summary, &part->tally) || (is_last && rest == 0)) {
            write_part(terminal, summary, part);
        } else {
            rest += part->tally.bytes;
            phrase_add(&names, ", ", "%s", part_name(part->part));
        }
    }
    if (rest > 0) {
        size_t room = room_for_owners(terminal);
        write_figures(terminal, summary, rest);
        fprintf(terminal->stream, "%-*s", NAME_WIDTH, "the rest");
        terminal_write_fitted(terminal, STYLE_FAINT, "", names, &room);
        fputc('\n', terminal->stream);
    }
    free(names);
}

void text_write_account_briefly(FILE *stream, const struct selection *selection)
{
    struct terminal terminal = terminal_open(stream, selection);
    struct resident_summary summary;

    resident_summary_make(&summary, selection, RESIDENT_CALLERS, OWNERS);
    write_parts(&terminal, &summary);
    terminal_write_notices(&terminal, notices_of_derivation(selection));
    text_write_advice(&terminal, &summary);
    resident_summary_free(&summary);
}

static void write_in_one_line(const struct terminal *terminal)
{
    const struct account_choice *choice = &terminal->selection->derived->choice;
    char *text = memory_copy_text("");
    struct resident_summary summary;

    resident_summary_make(&summary, terminal->selection, RESIDENT_CALLERS, 0);
    for (size_t i = 0; i < summary.parts.count && i < SMALL_PARTS; i++)
        phrase_add(&text, ", ", "%s %s", part_name(summary.parts.items[i].part),
                   units_bytes(summary.parts.items[i].tally.bytes).text);
    if (summary.parts.count > SMALL_PARTS)
        phrase_add(&text, ", ", "…");

    terminal_write(terminal, STYLE_HEAP, summary.heap->name);
    fprintf(terminal->stream, "  %s  ", units_bytes((double)choice->total).text);
    terminal_write_faint_line(terminal, text);
    resident_summary_free(&summary);
}

// Each of the largest parts gets one line, so that the other answers are on the first screen too.
static void write_largest_parts(const struct terminal *terminal)
{
    struct resident_summary summary;

    resident_summary_make(&summary, terminal->selection, RESIDENT_CALLERS, 1);
    for (size_t i = 0; i < summary.parts.count && i < SMALL_PARTS; i++) {
        struct resident_summary_part part = summary.parts.items[i];
        part.heaps.count = 0;
        if (i == 0 || resident_stands_out(&summary, &part.tally))
            write_part(terminal, &summary, &part);
    }
    terminal_write_notices(terminal, notices_of_derivation(terminal->selection));
    text_write_advice(terminal, &summary);
    resident_summary_free(&summary);
}

void text_open_with_resident(const struct terminal *outer, const struct selection *account,
                             bool is_wanted)
{
    struct terminal terminal = terminal_open(outer->stream, account);

    if (!is_wanted && resident_is_small(account)) {
        write_in_one_line(&terminal);
        return;
    }
    text_write_resident_total(&terminal);
    text_end_title(&terminal, outer->selection->query, derivation_name(DERIVED_RESIDENT));
    if (is_wanted)
        text_write_account_briefly(terminal.stream, account);
    else
        write_largest_parts(&terminal);
}

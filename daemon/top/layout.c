#include "daemon/top/layout.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "daemon/base/escape.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/report/shared/wording.h"
#include "daemon/top/screen.h"

// The least size of screen that has room for each thing.
enum {
    WIDTH_FOR_LIVE = 36,
    WIDTH_FOR_PEAK_AND_RATE = 56,
    WIDTH_FOR_BLOCKS = 76,
    WIDTH_FOR_UNCERTAINTY = 100,
    WIDTH_FOR_SHARE = 120,
    HEIGHT_FOR_KEYS = 8,
    HEIGHT_FOR_SAMPLING = 14,
    HEIGHT_FOR_GAPS = 20,
};

enum {
    SUBJECT_WIDTH = 24,
    UNCERTAINTY_WIDTH = 12,
    SHARE_WIDTH = 10,
    PERCENT_WIDTH = 8,
    EIGHTHS = 8,
    HELP_KEY_WIDTH = 22
};

static const struct {
    const char *title;
    int width;
    int least_screen_width; // unless the table is sorted by it
} COLUMN_FORMATS[COLUMN_COUNT] = {
    {"LIVE", 11, WIDTH_FOR_LIVE},
    {"PEAK", 11, WIDTH_FOR_PEAK_AND_RATE},
    {"RATE", 13, WIDTH_FOR_PEAK_AND_RATE},
    {"BLOCKS", 12, WIDTH_FOR_BLOCKS},
};

struct layout {
    struct view *view;
    int line; // the next free one
    int end;  // the first that is not ours
};

static struct pen next_line(struct layout *layout, bool is_reversed)
{
    return pen_start(layout->line < layout->end ? layout->line++ : -1, is_reversed);
}

static void leave_gap(struct layout *layout)
{
    layout->line += screen_height() >= HEIGHT_FOR_GAPS;
}

// Cuts "a · b · c" from the end until it fits.
static void drop_clauses(char *text, int width)
{
    while (*text && (int)escape_width(text) > width) {
        char *last = text;
        for (char *next = text; (next = strstr(next, " · ")); next++)
            last = next;
        *last = '\0';
    }
}

static void draw_title(struct layout *layout)
{
    const struct selection *selection = &layout->view->now.selection;
    struct pen pen = next_line(layout, true);

    pen_write(&pen, INK_BOLD, " heaptap top  ");
    if (!selection->profile)
        return;

    const char *subject = wording_subject(selection);
    char *circumstances = wording_circumstances(selection);
    int room = screen_width() - pen.column - 1;
    int needed = (int)escape_width(subject);

    drop_clauses(circumstances, room - 2 - (needed < SUBJECT_WIDTH ? needed : SUBJECT_WIDTH));
    pen_write_within(&pen, INK_PLAIN, subject,
                     *circumstances ? room - 2 - (int)escape_width(circumstances) : room);
    pen_write_right(&pen, INK_PLAIN, circumstances, screen_width() - pen.column - 1);
    free(circumstances);
}

static void draw_remark(struct layout *layout, enum ink ink, const char *kind, const char *text,
                        int last_line)
{
    struct pen pen = next_line(layout, false);

    if (pen.line < 0)
        return;
    pen.column = 1;
    pen_write(&pen, ink, kind);
    pen_write(&pen, INK_PLAIN, ": ");
    pen_write_wrapped(&pen, INK_PLAIN, text, last_line);
    layout->line = pen.line + 1;
}

// Returns how many found no room.
static size_t draw_notices(struct layout *layout, int last_line)
{
    size_t left = layout->view->notices.count;

    array_for_each (notice, &layout->view->notices) {
        if (layout->line > last_line)
            break;
        draw_remark(layout, notice->is_loss ? INK_WARNING : INK_BOLD, notice_kind(notice),
                    notice->text, last_line);
        left--;
    }
    return left;
}

static void draw_remarks(struct layout *layout)
{
    int share = screen_height() / 5;
    char more[64];

    if (layout->view->ending)
        draw_remark(layout, INK_WARNING, "ended", layout->view->ending, layout->line + (share > 1));
    size_t left = draw_notices(layout, layout->line + (share > 1 ? share - 1 : 0));
    if (left > 0 && screen_height() >= HEIGHT_FOR_KEYS) {
        struct pen pen = next_line(layout, false);
        snprintf(more, sizeof more, " and %zu more; ? shows them", left);
        pen_write(&pen, INK_FAINT, more);
    }
}

static bool has_column(const struct view *view, enum column column)
{
    return column == view->order || screen_width() >= COLUMN_FORMATS[column].least_screen_width;
}

static struct pen draw_headings(struct layout *layout, bool is_sorted)
{
    const struct view *view = layout->view;
    struct pen pen = next_line(layout, false);
    char title[32];

    for (enum column column = 0; column < COLUMN_COUNT; column++) {
        bool is_marked = is_sorted && column == view->order;
        bool is_mean = column == COLUMN_RATE && view->now.profile->is_finished;
        bool is_allocated = is_sorted && column == COLUMN_LIVE && view->heap->lacks_frees;
        snprintf(title, sizeof title, "%s%s%s", is_marked ? "▾" : "", is_mean ? "MEAN " : "",
                 is_allocated ? "ALLOCATED" : COLUMN_FORMATS[column].title);
        if (has_column(view, column))
            pen_write_right(&pen, is_marked ? INK_ACCENT : INK_BOLD, title,
                            COLUMN_FORMATS[column].width);
        if (column == COLUMN_LIVE && screen_width() >= WIDTH_FOR_UNCERTAINTY)
            pen_write_right(&pen, INK_FAINT, "95%", UNCERTAINTY_WIDTH);
    }
    pen.column += 2 + (screen_width() >= WIDTH_FOR_SHARE ? SHARE_WIDTH + 2 : 0);
    return pen;
}

static void draw_share(struct pen *pen, double share)
{
    static const char *const blocks[EIGHTHS + 1] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    struct pen bar = {pen->line, pen->column};

    if (screen_width() < WIDTH_FOR_SHARE)
        return;
    for (long left = lround(fmin(share, 1) * SHARE_WIDTH * EIGHTHS); left > 0; left -= EIGHTHS)
        pen_write(&bar, INK_ACCENT, blocks[left < EIGHTHS ? left : EIGHTHS]);

    // Reversed blocks would read backwards, so the cursor's line has a gap here.
    while (bar.column < pen->column + SHARE_WIDTH)
        pen_write(&bar, INK_PLAIN, " ");
    pen->column += SHARE_WIDTH + 2;
}

static void draw_figures(struct pen *pen, const struct view *view, const struct selected_heap *heap,
                         const struct activity *row, double share)
{
    // The heaps share their headings, so there the columns are always of what is live.
    bool has_only_rate =
        row->lacks_frees && row == &view->heaps.items[heap - view->now.selection.heaps.items];
    struct units_text interval =
        wording_uncertainty(&view->now.selection, heap, activity_amount(row), false);

    for (enum column column = 0; column < COLUMN_COUNT; column++) {
        bool is_known = !has_only_rate || column == COLUMN_RATE;
        if (has_column(view, column))
            pen_write_right(pen, is_known && row->values[column] > 0 ? INK_PLAIN : INK_FAINT,
                            is_known ? view_figure(row, column).text : "-",
                            COLUMN_FORMATS[column].width);
        if (column == COLUMN_LIVE && screen_width() >= WIDTH_FOR_UNCERTAINTY)
            pen_write_right(pen, INK_FAINT, has_only_rate ? "" : interval.text, UNCERTAINTY_WIDTH);
    }
    pen->column += 2;
    draw_share(pen, share);
}

static size_t heap_index(const struct view *view)
{
    return (size_t)(view->heap - view->now.selection.heaps.items);
}

static void draw_sampling(struct layout *layout)
{
    const struct selected_heap *heap = layout->view->heap;
    struct pen pen = next_line(layout, false);
    const struct selection *selection = &layout->view->now.selection;
    const struct tally *totals = heap->totals;
    char *text = wording_sampling(heap);

    if (heap->lacks_frees)
        phrase_add(&text, " · ", "allocated %s %s",
                   units_bytes(totals[METRIC_ALLOCATED].bytes).text,
                   wording_uncertainty(selection, heap, &totals[METRIC_ALLOCATED], false).text);
    else if (heap->is_sampled)
        phrase_add(&text, " · ", "live %s · peak %s",
                   wording_uncertainty(selection, heap, &totals[METRIC_LIVE], false).text,
                   wording_uncertainty(selection, heap, &totals[METRIC_PEAK], false).text);
    pen.column = 1;
    pen_write(&pen, INK_FAINT, text);
    free(text);
}

static void draw_heaps(struct layout *layout)
{
    const struct view *view = layout->view;
    size_t room = screen_height() >= HEIGHT_FOR_SAMPLING ? (size_t)screen_height() / 6 : 1;
    size_t chosen = heap_index(view);
    size_t first = chosen / room * room;
    char title[64] = "HEAP";

    if (view->heaps.count > room)
        snprintf(title, sizeof title, "HEAP %zu of %zu", chosen + 1, view->heaps.count);
    struct pen pen = draw_headings(layout, false);
    pen_write(&pen, INK_BOLD, title);

    for (size_t i = first; i < first + room && i < view->heaps.count; i++) {
        pen = next_line(layout, false);
        draw_figures(&pen, view, &view->now.selection.heaps.items[i], &view->heaps.items[i], 0);
        pen_write(&pen, i == chosen ? INK_ACCENT : INK_PLAIN,
                  view->now.selection.heaps.items[i].name);
        if (i == chosen && view->heaps.count > 1)
            pen_write(&pen, INK_ACCENT, " ◂");
    }
    if (screen_height() >= HEIGHT_FOR_SAMPLING)
        draw_sampling(layout);
}

// The outermost frames matter most, as they are the ones whose callers are listed.
static void draw_path(struct layout *layout)
{
    const frame_path *path = &layout->view->path;
    struct pen pen = next_line(layout, false);
    size_t first = path->count - 1;

    pen_write(&pen, INK_BOLD, " Callers of ");
    int room = screen_width() - pen.column - (int)escape_width("… ← ") -
               (int)escape_width(path->items[first].name);
    while (first > 0 &&
           (room -= (int)escape_width(path->items[first - 1].name) + (int)escape_width(" ← ")) >= 0)
        first--;

    pen_write(&pen, INK_FAINT, first > 0 ? "…" : "");
    for (size_t i = first; i < path->count; i++) {
        pen_write(&pen, INK_FAINT, i > 0 ? " ← " : "");
        pen_write(&pen, INK_ACCENT, path->items[i].name);
    }
}

static void scroll_to_cursor(struct view *view, int lines)
{
    size_t page = view->rows_per_page = lines > 1 ? (size_t)lines : 1;

    if (view->first_row + page > view->rows.count)
        view->first_row = view->rows.count > page ? view->rows.count - page : 0;
    if (view->cursor < view->first_row)
        view->first_row = view->cursor;
    if (view->cursor >= view->first_row + page)
        view->first_row = view->cursor + 1 - page;
}

static void draw_names(struct pen *pen, const struct frames *frames, const struct activity *row)
{
    enum { SHORTEST_NAME = 20 };
    char *place = wording_place(frames, row->frame, true);
    char *callers = memory_copy_text("");

    if (*row->via)
        phrase_add(&callers, "", " via %s", row->via);
    for (uint32_t i = 0; i < row->caller_count; i++)
        phrase_add(&callers, "", " ← %s", frames->functions.items[row->callers[i]].short_name);
    if (row->has_more_callers)
        phrase_add(&callers, "", " ← …");

    int room = screen_width() - pen->column - (int)escape_width(place) - 2;
    char *name = escape_keep_end(frames_function(frames, row->frame)->short_name,
                                 room > SHORTEST_NAME ? (size_t)room : SHORTEST_NAME);
    pen_write(pen, INK_BOLD, name);
    free(name);
    pen->column += *place ? 2 : 0;
    pen_write(pen, INK_PLAIN, place);
    pen_write(pen, INK_FAINT, callers);
    free(place);
    free(callers);
}

static void draw_frames(struct layout *layout)
{
    struct view *view = layout->view;
    double whole = view->heaps.items[heap_index(view)].values[view->order];

    if (view->path.count > 0)
        draw_path(layout);
    struct pen pen = draw_headings(layout, true);
    pen_write(&pen, INK_BOLD, view->path.count > 0 ? "CALLER" : "SITE");

    scroll_to_cursor(view, layout->end - layout->line);
    for (size_t i = view->first_row; i < view->rows.count && layout->line < layout->end; i++) {
        const struct activity *row = &view->rows.items[i];
        pen = next_line(layout, i == view->cursor);
        draw_figures(&pen, view, view->heap, row, whole > 0 ? row->values[view->order] / whole : 0);
        draw_names(&pen, &view->frames, row);
    }
}

// The line that leads from the heaps to the account.
static void draw_largest_parts(struct layout *layout)
{
    const struct resident_table *table = &layout->view->resident;
    struct pen pen = next_line(layout, false);
    char *text = memory_format("resident %s · %s", units_bytes(table->total).text, table->largest);

    drop_clauses(text, screen_width() - 2);
    pen.column = 1;
    pen_write(&pen, INK_FAINT, text);
    free(text);
}

static void draw_resident_row(struct layout *layout, const struct resident_row *row)
{
    struct pen pen = next_line(layout, false);
    double total = layout->view->resident.total;
    char share[16];

    snprintf(share, sizeof share, "%.1f%%", percent_of(row->bytes, total));
    pen_write_right(&pen, row->is_owner ? INK_PLAIN : INK_BOLD, units_bytes(row->bytes).text,
                    COLUMN_FORMATS[COLUMN_LIVE].width);
    if (screen_width() >= WIDTH_FOR_UNCERTAINTY)
        pen_write_right(&pen, INK_FAINT, row->uncertainty.text, UNCERTAINTY_WIDTH);
    if (screen_width() >= WIDTH_FOR_PEAK_AND_RATE)
        pen_write_right(&pen, row->is_owner ? INK_FAINT : INK_PLAIN, share, PERCENT_WIDTH);
    pen.column += 2;
    draw_share(&pen, row->is_owner ? 0 : row->bytes / total);
    pen.column += row->is_owner ? 2 : 0;
    pen_write(&pen, row->is_owner ? INK_PLAIN : INK_BOLD, row->name);
}

static void draw_resident_heading(struct layout *layout)
{
    const struct resident_table *table = &layout->view->resident;
    struct pen pen = next_line(layout, false);
    int last_line = layout->line + screen_height() / 5;

    pen_write(&pen, INK_ACCENT, " resident  ");
    if (table->largest) {
        pen_write(&pen, INK_BOLD, units_bytes(table->total).text);
        pen.column += 2;
    }
    pen_write(&pen, INK_FAINT, table->description);

    array_for_each (notice, &table->notices)
        if (layout->line < last_line)
            draw_remark(layout, INK_BOLD, notice_kind(notice), notice->text, last_line - 1);
    array_for_each (advice, &table->advice)
        if (layout->line < last_line)
            draw_remark(layout, INK_BOLD, "advice", *advice, last_line - 1);
}

static void draw_resident(struct layout *layout)
{
    struct view *view = layout->view;
    size_t count = view->resident.rows.count;

    draw_resident_heading(layout);
    leave_gap(layout);

    size_t page = layout->end > layout->line ? (size_t)(layout->end - layout->line) : 1;
    view->rows_per_page = page;
    if (view->first_resident_row + page > count)
        view->first_resident_row = count > page ? count - page : 0;
    for (size_t i = view->first_resident_row; i < count && layout->line < layout->end; i++)
        draw_resident_row(layout, &view->resident.rows.items[i]);
}

// Those that do not fit are left out, from the end.
static void draw_keys(const struct view *view)
{
    bool has_sites = view->rows.count > 0 && !view->shows_resident;
    const struct {
        const char *keys, *effect;
        bool applies;
    } hints[] = {
        {"q", "quit", true},
        {"?", "help", true},
        {"Enter", "callers", has_sites},
        {"Esc", "back", view->path.count > 0 && !view->shows_resident},
        {"Tab", "heap", view->heaps.count > 1 && !view->shows_resident},
        {"l p r b", "sort", has_sites},
        {"m", view->shows_resident ? "heaps" : "resident", true},
        {"↑ ↓", "scroll", view->shows_resident && view->resident.rows.count > view->rows_per_page},
    };
    struct pen pen = pen_start(screen_height() - 1, false);
    char position[48];

    for (size_t i = 0; i < COUNT_OF(hints); i++) {
        int end = pen.column + 2 + (int)(strlen(hints[i].keys) + strlen(hints[i].effect));
        if (!hints[i].applies || end > screen_width())
            continue;
        pen.column++;
        pen_write(&pen, INK_ACCENT, hints[i].keys);
        pen.column++;
        pen_write(&pen, INK_PLAIN, hints[i].effect);
        pen.column++;
    }

    int room = screen_width() - pen.column - 1;
    int length = snprintf(position, sizeof position, "%zu/%zu", view->cursor + 1, view->rows.count);
    if (has_sites && length <= room)
        pen_write_right(&pen, INK_FAINT, position, room);
}

static void draw_help(struct layout *layout)
{
    static const char *const entries[][2] = {
        {"↑ ↓ j k", "move; also PgUp, PgDn, Home and End"},
        {"Enter →", "open the callers of a site or a caller"},
        {"Esc ← Backspace", "go back"},
        {"Tab Shift-Tab", "pick the next or the previous heap"},
        {"l", "sort by live bytes: allocated and not yet freed"},
        {"p", "sort by bytes that were live at the heap's peak"},
        {"r", "sort by rate: bytes allocated in a second"},
        {"b", "sort by live blocks"},
        {"m", "show who owns the resident memory, or the heaps again"},
        {"q Ctrl-C", "quit, and end a command that top started"},
        {"any key", "close this help"},
    };

    leave_gap(layout);
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        struct pen pen = next_line(layout, false);
        pen.column = 1;
        pen_write(&pen, INK_ACCENT, entries[i][0]);
        pen.column = HELP_KEY_WIDTH;
        pen_write(&pen, INK_PLAIN, entries[i][1]);
    }
    leave_gap(layout);
    draw_notices(layout, layout->end - 1);
}

static void draw_tables(struct layout *layout)
{
    const struct view *view = layout->view;

    layout->end -= screen_height() >= HEIGHT_FOR_KEYS;
    draw_remarks(layout);
    leave_gap(layout);

    if (view->shows_resident && view->now.profile) {
        draw_resident(layout);
    } else if (view->heap) {
        draw_heaps(layout);
        if (view->resident.largest && screen_height() >= HEIGHT_FOR_GAPS)
            draw_largest_parts(layout);
        leave_gap(layout);
        if (layout->end - layout->line > 1)
            draw_frames(layout);
    } else if (!view->ending) {
        struct pen pen = next_line(layout, false);
        pen.column = 1;
        pen_write_wrapped(&pen, INK_FAINT,
                          "Waiting for the first sample. A process joins at its next allocation.",
                          layout->end - 1);
    }
    if (screen_height() >= HEIGHT_FOR_KEYS)
        draw_keys(view);
}

void layout_draw(struct view *view)
{
    struct layout layout = {view, 0, screen_height()};

    screen_begin();
    draw_title(&layout);
    if (view->shows_help)
        draw_help(&layout);
    else
        draw_tables(&layout);
    screen_end();
}

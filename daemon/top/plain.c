#include "daemon/top/plain.h"

#include "daemon/base/escape.h"
#include "daemon/report/shared/wording.h"

enum { MOST_SITES = 5 };

static void begin_row(FILE *stream, const struct view *view, const struct activity *row,
                      const char *kind, const char *name)
{
    fprintf(stream, "%7.1fs  ", (double)view->now.selection.time / SECOND);
    if (row->lacks_frees)
        fprintf(stream, "allocated %22s", view_figure(row, COLUMN_LIVE).text);
    else
        fprintf(stream, "live %10s  peak %10s", view_figure(row, COLUMN_LIVE).text,
                view_figure(row, COLUMN_PEAK).text);
    fprintf(stream, "  rate %12s  blocks %10s  %s ", view_figure(row, COLUMN_RATE).text,
            view_figure(row, COLUMN_BLOCKS).text, kind);
    escape_write(stream, ESCAPE_TERMINAL, name);
}

static void write_sites(FILE *stream, const struct view *view, const struct selected_heap *heap)
{
    struct frames frames;
    activity_list sites =
        activity_of_frames(view_span(view), heap, &view->path, view->order, &frames);

    for (size_t i = 0; i < sites.count && i < MOST_SITES; i++) {
        const struct activity *row = &sites.items[i];
        char *place = wording_place(&frames, row->frame, true);
        begin_row(stream, view, row, "  site", frames_function(&frames, row->frame)->short_name);
        fputs(*place ? " " : "", stream);
        escape_write(stream, ESCAPE_TERMINAL, place);
        fputs(*row->via ? " via " : "", stream);
        escape_write(stream, ESCAPE_TERMINAL, row->via);
        fputc('\n', stream);
        free(place);
    }
    array_free(&sites);
    frames_free(&frames);
}

static void write_remark(FILE *stream, const char *kind, const char *text)
{
    fprintf(stream, "%s: ", kind);
    escape_write(stream, ESCAPE_TERMINAL, text);
    fputc('\n', stream);
}

static void write_heaps(FILE *stream, const struct view *view)
{
    for (size_t i = 0; i < view->heaps.count; i++) {
        const struct selected_heap *heap = &view->now.selection.heaps.items[i];
        const struct activity *row = &view->heaps.items[i];
        begin_row(stream, view, row, "heap", heap->name);
        fprintf(stream, " (%s %s)\n", row->lacks_frees ? "allocated" : "live",
                wording_uncertainty(&view->now.selection, heap, activity_amount(row), false).text);
        write_sites(stream, view, heap);
    }
}

static void write_resident_row(FILE *stream, const struct view *view, const char *kind,
                               const struct resident_row *row)
{
    fprintf(stream, "%7.1fs  resident %10s  %5.1f%%  %-8s  %s ",
            (double)view->now.selection.time / SECOND, units_bytes(row->bytes).text,
            percent_of(row->bytes, view->resident.total), row->part, kind);
    escape_write(stream, ESCAPE_TERMINAL, row->name);
    fprintf(stream, " (%s)\n", row->uncertainty.text);
}

static void write_resident(FILE *stream, const struct view *view)
{
    const struct resident_table *table = &view->resident;

    if (!table->largest) {
        if (table->description && view->ending)
            write_remark(stream, "note", table->description);
        return;
    }
    array_for_each (notice, &table->notices)
        write_remark(stream, notice_kind(notice), notice->text);
    write_resident_row(stream, view, "total",
                       &(struct resident_row){table->total, {"exact"}, "all", table->description});
    array_for_each (row, &table->rows)
        write_resident_row(stream, view, row->is_owner ? "  owner" : "part", row);
    array_for_each (advice, &table->advice)
        write_remark(stream, "advice", *advice);
}

void plain_write(FILE *stream, const struct view *view)
{
    array_for_each (notice, &view->notices)
        write_remark(stream, notice_kind(notice), notice->text);

    if (view->shows_resident)
        write_resident(stream, view);
    else
        write_heaps(stream, view);

    if (view->ending)
        write_remark(stream, "ended", view->ending);
    else if (view->shows_resident ? view->resident.rows.count : view->heaps.count)
        fputc('\n', stream);
}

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

void plain_write(FILE *stream, const struct view *view)
{
    array_for_each (notice, &view->notices)
        write_remark(stream, notice_kind(notice), notice->text);

    for (size_t i = 0; i < view->heaps.count; i++) {
        const struct selected_heap *heap = &view->now.selection.heaps.items[i];
        const struct activity *row = &view->heaps.items[i];
        begin_row(stream, view, row, "heap", heap->name);
        fprintf(stream, " (%s %s)\n", row->lacks_frees ? "allocated" : "live",
                wording_uncertainty(&view->now.selection, heap, activity_amount(row), false).text);
        write_sites(stream, view, heap);
    }

    if (view->ending)
        write_remark(stream, "ended", view->ending);
    else if (view->heaps.count > 0)
        fputc('\n', stream);
}

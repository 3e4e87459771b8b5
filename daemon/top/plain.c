#include "daemon/top/plain.h"

#include "daemon/analysis/verdicts/wording.h"
#include "daemon/base/escape.h"

enum { MOST_SITES = 5 };

static void write_row(FILE *stream, const struct view *view, const struct selected_heap *heap,
                      const struct row *row)
{
    fprintf(stream, "%7.1fs  live %10s  peak %10s  rate %12s  blocks %10s  %s ",
            (double)view->now.selection.time / SECOND, row_figure(row, COLUMN_LIVE).text,
            row_figure(row, COLUMN_PEAK).text, row_figure(row, COLUMN_RATE).text,
            row_figure(row, COLUMN_BLOCKS).text, row->place ? "  site" : "heap");
    escape_write(stream, ESCAPE_TERMINAL, row->name);
    if (!row->place) {
        fprintf(stream, " (live %s%s)",
                wording_uncertainty(&view->now.selection, heap, &row->live, false).text,
                heap->widest_interval > 1 ? "; a sampled peak runs high" : "");
    } else if (*row->place) {
        fputc(' ', stream);
        escape_write(stream, ESCAPE_TERMINAL, row->place);
    }
    fputc('\n', stream);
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
        row_list sites = rows_of_frames(view_span(view), heap, &view->path, view->order);
        write_row(stream, view, heap, &view->heaps.items[i]);
        for (size_t site = 0; site < sites.count && site < MOST_SITES; site++)
            write_row(stream, view, heap, &sites.items[site]);
        rows_free(&sites);
    }

    if (view->ending)
        write_remark(stream, "ended", view->ending);
    else if (view->heaps.count > 0)
        fputc('\n', stream);
}

#include "daemon/fleet/http/pages.h"

#include <string.h>

#include "daemon/base/escape.h"
#include "daemon/base/units.h"
#include "daemon/fleet/http/scope.h"
#include "daemon/server/heap_totals.h"

static const char INDEX_HEAD[] =
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<title>heaptapd</title>\n"
    "<style>:root{color-scheme:light dark;font:15px system-ui,sans-serif}body{margin:2em}"
    "td,th{padding:.2em 1.5em .2em 0;text-align:left}</style>\n"
    "<h1>heaptapd</h1>\n"
    "<p>Everything: <a href=\"/report\">report</a>, <a href=\"/debug/pprof/heap\">heap</a> and "
    "<a href=\"/debug/pprof/allocs\">allocs</a> for pprof, <a href=\"/metrics\">metrics</a>, "
    "<a href=\"/targets\">targets</a>.</p>\n";

static void write_link(FILE *stream, struct scope scope, const char *page, const char *text)
{
    fputs("<td><a href=\"", stream);
    scope_write(stream, &scope);
    fprintf(stream, "%s\">", page);
    escape_write(stream, ESCAPE_MARKUP, text);
    fputs("</a>", stream);
}

static void write_row(FILE *stream, const struct heap_totals *row)
{
    struct scope heap = {.pid = (uint32_t)row->pid, .heap = (char *)row->heap};
    char pid[16];

    snprintf(pid, sizeof pid, "%d", row->pid);
    fputs("<tr>", stream);
    write_link(stream, (struct scope){.name = (char *)row->name}, "/report", row->name);
    write_link(stream, (struct scope){.pid = heap.pid}, "/report", pid);
    write_link(stream, heap, "/report", row->heap);
    for (int figure = FIGURE_LIVE; figure <= FIGURE_ALLOCATED; figure++)
        fprintf(stream, "<td>%s", units_bytes(row->figures[figure]).text);
    write_link(stream, heap, "/debug/pprof/heap", "pprof");
    fputc('\n', stream);
}

void pages_write_index(FILE *stream, const struct server *server)
{
    heap_totals_list rows = heap_totals_read(server);

    fputs(INDEX_HEAD, stream);
    if (rows.count == 0) {
        fputs(
            "<p>No process is being profiled. <code>heaptap ps</code> lists those that can be, and "
            "<code>heaptap start</code> or <code>heaptapd --all</code> starts a session.</p>\n",
            stream);
        return;
    }

    fputs("<table>\n<tr><th>Name<th>Pid<th>Heap<th>Live<th>Peak<th>Allocated<th>\n", stream);
    array_for_each (row, &rows)
        write_row(stream, row);
    fputs("</table>\n", stream);
    array_free(&rows);
}

static void write_target(FILE *stream, const struct heap_totals *row, const char *host)
{
    fputs("\n{\"targets\":[\"", stream);
    escape_write(stream, ESCAPE_JSON, host);
    fputs("\"],\"labels\":{\"service_name\":\"", stream);
    escape_write(stream, ESCAPE_JSON, row->name);
    fputs("\",\"heap\":\"", stream);
    escape_write(stream, ESCAPE_JSON, row->heap);
    fputs("\",\"__meta_heaptap_prefix\":\"", stream);
    scope_write(stream, &(struct scope){0, (char *)row->name, (char *)row->heap});
    fputs("\"}}", stream);
}

void pages_write_targets(FILE *stream, const struct server *server, const char *host)
{
    heap_totals_list rows = heap_totals_read(server);

    fputc('[', stream);
    array_for_each (row, &rows) {
        bool is_first = row == rows.items;
        if (!is_first && !strcmp(row->name, row[-1].name) && !strcmp(row->heap, row[-1].heap))
            continue;
        fputs(is_first ? "" : ",", stream);
        write_target(stream, row, host);
    }
    fputs("\n]\n", stream);
    array_free(&rows);
}

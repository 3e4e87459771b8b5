#include "daemon/fleet/http/pages.h"

#include <string.h>

#include "daemon/base/escape.h"
#include "daemon/base/json.h"
#include "daemon/base/memory.h"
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

static void put_target(struct json_writer *json, const struct heap_totals *row, const char *host)
{
    struct memory_stream prefix;

    scope_write(memory_stream_open(&prefix),
                &(struct scope){0, (char *)row->name, (char *)row->heap});
    memory_stream_close(&prefix);

    json_open(json, NULL, '{');
    json_open(json, "targets", '[');
    json_put_text(json, NULL, host);
    json_close(json, ']');
    json_open(json, "labels", '{');
    json_put_text(json, "service_name", row->name);
    json_put_text(json, "heap", row->heap);
    json_put_and_free(json, "__meta_heaptap_prefix", prefix.bytes);
    json_close(json, '}');
    json_close(json, '}');
}

void pages_write_targets(FILE *stream, const struct server *server, const char *host)
{
    heap_totals_list rows = heap_totals_read(server);
    struct json_writer json = {stream};

    json_open(&json, NULL, '[');
    array_for_each (row, &rows)
        if (row == rows.items || strcmp(row->name, row[-1].name) || strcmp(row->heap, row[-1].heap))
            put_target(&json, row, host);
    json_close(&json, ']');
    array_free(&rows);
}

#include "daemon/fleet/http/metrics.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "daemon/analysis/select/accounts.h"
#include "daemon/analysis/select/numbering.h"
#include "daemon/base/escape.h"
#include "daemon/base/units.h"
#include "daemon/process/usage.h"
#include "daemon/server/heap_totals.h"

static const struct {
    const char *name, *help;
} HEAP_METRICS[FIGURE_COUNT] = {
    [FIGURE_LIVE] = {"heaptap_heap_live_bytes", "Estimated bytes that are live."},
    [FIGURE_PEAK] = {"heaptap_heap_peak_bytes", "The estimated peak of live bytes."},
    [FIGURE_ALLOCATED] = {"heaptap_heap_allocated_bytes_total", "Estimated bytes allocated."},
    [FIGURE_LOST_SAMPLES] = {"heaptap_heap_lost_samples_total",
                             "Samples that could not be recorded."},
    [FIGURE_LOST_BYTES] = {"heaptap_heap_lost_bytes_total",
                           "The bytes that the lost samples stood for."},
    [FIGURE_LOST_FREES] = {"heaptap_heap_unrecorded_frees",
                           "Frees of samples that were lost, or are waiting for room."},
};

enum resident_metric { RESIDENT_PARTS, RESIDENT_SHARED, RESIDENT_SWAPPED, RESIDENT_METRIC_COUNT };

static const struct {
    const char *name, *help;
} RESIDENT_METRICS[RESIDENT_METRIC_COUNT] = {
    {"heaptap_resident_bytes", "The parts of a process's RSS, which add up to it."},
    {"heaptap_resident_shared_bytes", "The bytes of its RSS that other processes map too."},
    {"heaptap_swapped_bytes", "The bytes that it has in swap, which are in no part."},
};

static void write_heading(FILE *stream, const char *name, const char *help)
{
    fprintf(stream, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
            strstr(name, "_total") ? "counter" : "gauge");
}

static void write_single(FILE *stream, const char *name, const char *help, double value)
{
    write_heading(stream, name, help);
    fprintf(stream, "%s %.15g\n", name, value);
}

static void write_label_value(FILE *stream, const char *text)
{
    char *printable = escape_copy(ESCAPE_TERMINAL, text);

    for (const char *next = printable; *next; next++) {
        if (*next == '"' || *next == '\\')
            fputc('\\', stream);
        fputc(*next, stream);
    }
    free(printable);
}

// The labels are left open.
static void begin_series(FILE *stream, const char *metric, const struct heap_totals *row)
{
    fprintf(stream, "%s{pid=\"%d\",name=\"", metric, row->pid);
    write_label_value(stream, row->name);
    fputc('"', stream);
}

static void write_heaps(FILE *stream, const heap_totals_list *rows)
{
    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        write_heading(stream, HEAP_METRICS[figure].name, HEAP_METRICS[figure].help);
        array_for_each (row, rows) {
            if (isnan(row->figures[figure]))
                continue;
            begin_series(stream, HEAP_METRICS[figure].name, row);
            fputs(",heap=\"", stream);
            write_label_value(stream, row->heap);
            fprintf(stream, "\"} %.0f\n", row->figures[figure]);
        }
    }
}

static void write_account(FILE *stream, enum resident_metric metric, const struct heap_totals *row,
                          const struct resident_total *total)
{
    const char *name = RESIDENT_METRICS[metric].name;

    for (enum resident_part part = 0; metric == RESIDENT_PARTS && part < PART_COUNT; part++) {
        begin_series(stream, name, row);
        fprintf(stream, ",part=\"%s\"} %" PRIu64 "\n", part_key(part), total->parts[part]);
    }
    if (metric != RESIDENT_PARTS) {
        begin_series(stream, name, row);
        fprintf(stream, "} %" PRIu64 "\n",
                metric == RESIDENT_SHARED ? total->shared : total->swapped);
    }
}

// The heaps tell which processes are still being profiled, and their names.
static void write_resident(FILE *stream, const heap_totals_list *rows,
                           const struct resident_totals *totals)
{
    for (enum resident_metric metric = 0; metric < RESIDENT_METRIC_COUNT; metric++) {
        struct numbering pids = {0};

        write_heading(stream, RESIDENT_METRICS[metric].name, RESIDENT_METRICS[metric].help);
        array_for_each (row, rows) {
            const struct resident_total *total = resident_totals_find(totals, row->pid);
            size_t known = pids.keys.count;
            if (total && numbering_of(&pids, (uint64_t)row->pid) == known)
                write_account(stream, metric, row, total);
        }
        numbering_free(&pids);
    }
}

static void write_daemon(FILE *stream, const struct server *server)
{
    struct server_status status = server_status(server);
    struct timespec used;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    write_single(stream, "heaptap_sessions", "Sessions that are running.", status.sessions_running);
    write_single(stream, "heaptap_sessions_started_total", "Sessions started.",
                 status.sessions_started);
    write_single(stream, "heaptap_processes", "Processes that are being profiled.",
                 (double)status.processes);
    write_single(stream, "heaptap_memory_budget_bytes", "The daemon's --max-memory.",
                 (double)status.max_memory);
    write_single(stream, "process_resident_memory_bytes", "The daemon's resident size.",
                 (double)usage_rss(getpid()));
    write_single(stream, "process_cpu_seconds_total", "The daemon's processor time.",
                 (double)used.tv_sec + (double)used.tv_nsec / SECOND);
}

static void write_push(FILE *stream, struct sender *sender)
{
    static const char *const outcomes[OUTCOME_COUNT] = {"sent", "refused", "unconfirmed",
                                                        "dropped"};
    struct sender_figures figures = sender_figures(sender);

    write_heading(stream, "heaptap_push_profiles_total",
                  "Profiles made for --push, by what became of them.");
    for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        fprintf(stream, "heaptap_push_profiles_total{outcome=\"%s\"} %.0f\n", outcomes[outcome],
                (double)figures.outcomes[outcome]);
    write_single(stream, "heaptap_push_retries_total",
                 "Attempts that failed, and were to be repeated.", (double)figures.retries);
    write_single(stream, "heaptap_push_queued_profiles", "Profiles that are waiting to be sent.",
                 (double)figures.queued);
}

void metrics_write(FILE *stream, const struct server *server,
                   const struct resident_totals *resident, struct sender *sender)
{
    heap_totals_list rows = heap_totals_read(server);

    write_heaps(stream, &rows);
    write_resident(stream, &rows, resident);
    array_free(&rows);
    write_daemon(stream, server);
    if (sender)
        write_push(stream, sender);
}

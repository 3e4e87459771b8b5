#include "daemon/server/heap_totals.h"

#include <math.h>
#include <string.h>

#include "daemon/server/internal.h"

static void add_client(heap_totals_list *rows, const struct client *client)
{
    intake_read_status(client->intake, client->ring.status);
    for (uint32_t id = 0; id < HEAP_IDS; id++) {
        const struct intake_heap *heap = intake_find_heap(client->intake, id);
        if (!heap || !heap->figures.interval ||
            !strncmp(heap->name, PYTHON_TOTAL, strlen(PYTHON_TOTAL)))
            continue;

        struct heap_totals *row = array_push(rows);
        *row = (struct heap_totals){client->name, heap->name, client->pid};
        row->figures[FIGURE_LIVE] = fmax(heap->gauge.live.bytes - heap->shared_bytes, 0);
        row->figures[FIGURE_PEAK] = peak_gauge_read(&heap->gauge).bytes;
        row->figures[FIGURE_ALLOCATED] = heap->allocated_bytes;
        row->figures[FIGURE_LOST_SAMPLES] = (double)heap->figures.lost_samples;
        row->figures[FIGURE_LOST_BYTES] = (double)heap->figures.lost_bytes;
        row->figures[FIGURE_LOST_FREES] = (double)heap->figures.lost_frees;
        if (heap->figures.lacks_frees)
            row->figures[FIGURE_LIVE] = row->figures[FIGURE_PEAK] = NAN;
    }
}

static int compare_rows(const void *left, const void *right)
{
    const struct heap_totals *first = left;
    const struct heap_totals *second = right;
    int order = strcmp(first->name, second->name);

    if (order == 0)
        order = strcmp(first->heap, second->heap);
    return order ? order : first->pid - second->pid;
}

static void add_row(struct heap_totals *sum, const struct heap_totals *row)
{
    double peak = fmax(sum->figures[FIGURE_PEAK], row->figures[FIGURE_PEAK]);

    for (int i = 0; i < FIGURE_COUNT; i++)
        sum->figures[i] += row->figures[i];
    sum->figures[FIGURE_PEAK] = peak; // peaks do not add
}

heap_totals_list heap_totals_read(const struct server *server)
{
    heap_totals_list rows = {0};
    size_t last = 0;

    array_for_each (session, &server->sessions)
        array_for_each (client, &(*session)->clients)
            add_client(&rows, *client);
    if (rows.count == 0)
        return rows;

    qsort(rows.items, rows.count, sizeof *rows.items, compare_rows);
    for (size_t i = 1; i < rows.count; i++) {
        if (compare_rows(&rows.items[last], &rows.items[i]) == 0)
            add_row(&rows.items[last], &rows.items[i]);
        else
            rows.items[++last] = rows.items[i];
    }
    rows.count = last + 1;
    return rows;
}

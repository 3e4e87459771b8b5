// A profile as one page that needs nothing else: the files of viewer/, and the selection as JSON.
// viewer/data.js describes that JSON.
#include "daemon/report/html/html.h"

#include "daemon/base/memory.h"
#include "daemon/report/html/parts.h"
#include "daemon/report/shared/wording.h"

static void write_metrics(struct json_writer *json, const struct selection *selection)
{
    json_put_text(json, "metric", metric_name(selection->metric));
    json_put_text(json, "unit", selection->query->in_blocks ? "blocks" : "bytes");
    json_open(json, "metrics", '{');
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        if (metric == selection->metric || selection_has(selection, metric))
            json_put_and_free(json, metric_name(metric), wording_metric(selection, metric));
    json_close(json, '}');
}

static void write_processes(struct json_writer *json, const struct profile *profile)
{
    json_open(json, "processes", '[');
    array_for_each (process, &profile->processes)
        json_put_and_free(
            json, NULL,
            memory_format("%s (pid %u)", profile_text(profile, process->name), process->pid));
    json_close(json, ']');
}

static void write_parts(struct json_writer *json, const struct selected_heap *heap)
{
    json_open(json, "parts", '[');
    array_for_each (part, &heap->parts) {
        json_open(json, NULL, '{');
        json_put_whole(json, "process", part->heap->process);
        html_put_time(json, "peakTime", part->heap->peak_time);
        json_put_rounded(json, "capacity", (double)part->heap->capacity);
        json_put_rounded(json, "peakCapacity", (double)part->heap->peak_capacity);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void write_heap(struct json_writer *json, const struct selection *selection,
                       const struct selected_heap *heap)
{
    static const struct tally one_block = {.bytes = 1, .blocks = 1, .samples = 1};

    json_open(json, NULL, '{');
    json_put_text(json, "name", heap->name);
    json_put_and_free(json, "sampling", wording_sampling(heap));
    json_put_text(json, "precision",
                  wording_precision(selection_precision(selection, heap, &one_block)));
    json_put_rounded(json, "unseen", selection_unseen_bytes(heap));
    if (heap->lacks_frees)
        json_put_and_free(json, "onlyAllocated", wording_metric(selection, METRIC_ALLOCATED));
    html_put_notices(json, notices_of_heap(selection, heap), false);
    write_parts(json, heap);
    html_put_answers(json, selection, heap);
    json_close(json, '}');
}

int html_write(FILE *stream, const struct selection *selection)
{
    struct json_writer page = html_begin(stream, wording_subject(selection));
    struct json_writer *json = &page;

    json_put_flag(json, "isDiff", false);
    json_put_text(json, "subject", wording_subject(selection));
    json_put_and_free(json, "circumstances", wording_circumstances(selection));
    write_metrics(json, selection);
    write_processes(json, selection->profile);
    html_put_notices(json, notices_of_profile(selection), false);

    json_open(json, "heaps", '[');
    array_for_each (heap, &selection->heaps)
        write_heap(json, selection, heap);
    json_close(json, ']');

    html_put_sites(json, selection);
    html_end(json);
    return 0;
}

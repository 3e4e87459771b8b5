// A profile as one page that needs nothing else: the files of viewer/, and the selection as JSON.
// viewer/data.js describes that JSON.
#include "daemon/report/html/html.h"

#include "daemon/analysis/select/derived.h"
#include "daemon/base/memory.h"
#include "daemon/report/html/parts.h"
#include "daemon/report/shared/wording.h"

static void write_metrics(struct json_writer *json, const struct selection *selection,
                          enum derivation first)
{
    json_put_text(json, "metric", first ? derivation_name(first) : metric_name(selection->metric));
    json_put_text(json, "heapMetric", metric_name(selection->metric));
    json_put_text(json, "unit", selection->query->in_blocks ? "blocks" : "bytes");
    json_put_flag(json, "hasBlocks", !(selection->profile->lacks & LACKS_BLOCKS));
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

void html_put_heap(struct json_writer *json, const struct selection *selection,
                   const struct selected_heap *heap, notice_list notices)
{
    struct tally one_block = {.bytes = 1, .blocks = 1, .samples = 1};

    // In a derived profile, only a figure that has a variance was sampled.
    if (heap->is_measured && heap->is_sampled)
        one_block.bytes_variance = 1;
    json_put_text(json, "name", heap->name);
    json_put_and_free(json, "sampling", wording_sampling(heap));
    json_put_text(json, "precision",
                  wording_precision(selection_precision(selection, heap, &one_block)));
    json_put_rounded(json, "unseen", selection_unseen_bytes(heap));
    html_put_notices(json, notices, false);
    write_parts(json, heap);
}

static void write_heap(struct json_writer *json, const struct selection *selection,
                       const struct selected_heap *heap)
{
    json_open(json, NULL, '{');
    html_put_heap(json, selection, heap, notices_of_heap(selection, heap));
    if (heap->lacks_frees)
        json_put_and_free(json, "onlyAllocated", wording_metric(selection, METRIC_ALLOCATED));
    json_put_flag(json, "isCovered", heap->is_covered);
    json_put_flag(json, "isTotal", heap_is_total(heap->name));
    json_close(json, '}');
}

// `first` is the metric to open with, if the reader asked for a derived one.
static void write_page(FILE *stream, const struct selection *selection, enum derivation first)
{
    struct json_writer page = html_begin(stream, wording_subject(selection));
    struct json_writer *json = &page;

    json_put_flag(json, "isDiff", false);
    json_put_text(json, "subject", wording_subject(selection));
    json_put_and_free(json, "circumstances", wording_circumstances(selection));
    write_metrics(json, selection, first);
    write_processes(json, selection->profile);
    html_put_notices(json, notices_of_profile(selection), false);

    json_open(json, "heaps", '[');
    array_for_each (heap, &selection->heaps)
        write_heap(json, selection, heap);
    json_close(json, ']');

    shown_sites named = html_put_answers(json, selection);
    html_views views = html_views_make(selection);
    html_put_views(json, &views);
    json_put_flag(json, "hasAccounts", selection->filter.profile->accounts.count > 0);
    html_put_sites(json, selection, &views, &named);
    html_end(json);

    array_for_each (site, &named)
        shown_site_free(site);
    array_free(&named);
    html_views_free(&views);
}

// A page that opens with a derived metric holds the heaps too, like any other.
int html_write(FILE *stream, const struct selection *selection)
{
    if (!selection->derived) {
        write_page(stream, selection, DERIVED_NONE);
        return 0;
    }

    struct query query = *selection->derived->asked;
    struct selection heaps;
    struct error error;

    query.derivation = DERIVED_NONE;
    query.has_metric = false;
    int result = selection_make(&heaps, selection->derived->source, &query, &error);
    if (result == 0)
        write_page(stream, &heaps, selection->query->derivation);
    selection_free(&heaps);
    return result;
}

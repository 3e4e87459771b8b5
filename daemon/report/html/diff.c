// A diff as a page.
#include "daemon/base/memory.h"
#include "daemon/report/html/diff_parts.h"
#include "daemon/report/html/html.h"
#include "daemon/report/shared/wording.h"

static void put_known_groups(struct json_writer *json, const struct diff *diff,
                             const struct diff_heap *heap)
{
    const struct diff_node *nodes = heap->nodes.items;

    json_open(json, "known", '[');
    for (uint32_t node = nodes[0].first_child; node; node = nodes[node].next_sibling)
        html_put_known(json, diff->functions.items[nodes[node].function].name,
                       nodes[node].total.variance);
    html_put_known(json, "", nodes[0].total.variance);
    json_close(json, ']');
}

static void put_heap(struct json_writer *json, const struct diff *diff,
                     const struct diff_heap *heap)
{
    const char *only = heap->after ? "only in the new profile" : "only in the old profile";

    json_open(json, NULL, '{');
    json_put_text(json, "name", heap->name);
    json_put_text(json, "sampling", heap->before && heap->after ? "" : only);
    json_put_text(json, "precision", wording_precision(heap->precision));
    json_put_rounded(json, "unseen", heap->least_margin);
    if (heap->metric != diff->after->metric)
        json_put_text(json, "onlyAllocated", "allocated, from old to new");
    json_put_flag(json, "isCovered", heap->is_covered);
    json_put_flag(json, "isTotal", heap_is_total(heap->name));
    html_put_empty(json, (const char *[]){"notices", "parts", NULL});
    if (diff->after->derived) {
        put_known_groups(json, diff, heap);
        html_put_diff_breakdown(json, diff, heap);
    }
    json_close(json, '}');
}

int html_write_diff(FILE *stream, const struct diff *diff)
{
    const char *metric = metric_name(diff->after->metric);
    char *subject = memory_format("%s → %s", diff->before_name, diff->after_name);
    struct json_writer json = html_begin(stream, subject);

    json_put_flag(&json, "isDiff", true);
    json_put_and_free(&json, "subject", subject);
    json_put_text(&json, "circumstances", wording_subject(diff->after));
    json_put_text(&json, "unit", diff->after->query->in_blocks ? "blocks" : "bytes");
    json_put_text(&json, "metric", metric);
    json_put_text(&json, "heapMetric", metric);
    json_open(&json, "metrics", '{');
    json_put_and_free(&json, metric,
                      memory_format("%s, from old to new",
                                    selection_metric_name(diff->after, diff->after->metric)));
    json_close(&json, '}');
    html_put_empty(&json, (const char *[]){"processes", "moments", "findings", "derived",
                                           "derivedSites", NULL});
    json_put_whole(&json, "findingCount", 0);
    html_put_notices(&json, diff_notices(diff), true);

    json_open(&json, "heaps", '[');
    array_for_each (heap, &diff->heaps)
        put_heap(&json, diff, heap);
    json_close(&json, ']');

    html_put_diff_answers(&json, diff);
    html_put_diff_sites(&json, diff);
    html_end(&json);
    return 0;
}

// A diff as a page. Each call that allocated on either side is a site with its old and new amounts.
// Where there are too many, those that changed least are summed under their callers.
#include "daemon/analysis/select/derived.h"
#include "daemon/analysis/verdicts/diff_ranking.h"
#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/report/html/document.h"
#include "daemon/report/html/draft.h"
#include "daemon/report/html/html.h"
#include "daemon/report/shared/wording.h"

// The key of HTML_SMALL_CALLS. That of a function of the diff is its index plus one.
enum { SMALL_CALLS_KEY };

static void put_amount(struct json_writer *json, const char *key, const struct diff *diff,
                       double amount, double variance)
{
    struct tally bytes = {.bytes = amount, .bytes_variance = variance};
    struct tally blocks = {.blocks = amount, .blocks_variance = variance};

    json_open(json, key, '[');
    html_put_tally(json, diff->after->query->in_blocks ? &blocks : &bytes);
    json_close(json, ']');
}

static void put_site(struct html_draft *draft, const struct diff *diff, uint32_t heap,
                     uint32_t stack, const struct change *change)
{
    html_draft_count_site(draft, stack);
    html_draft_open_site(draft, &(struct html_site_key){heap, .stack = stack});
    html_put_empty(&draft->json, (const char *[]){"sizes", "lifetimes", NULL});
    put_amount(&draft->json, "before", diff, change->before, change->variance);
    put_amount(&draft->json, metric_name(diff->heaps.items[heap].metric), diff, change->after, 0);
    json_close(&draft->json, '}');
}

// Any frame of code has a module or a file.
static bool is_label(const struct diff *diff, const struct diff_function *function)
{
    return diff->after->derived && !*function->module && !*function->file;
}

static void put_sites(struct html_draft *draft, const struct diff *diff, uint32_t heap)
{
    static const struct html_frame small_calls = {HTML_SMALL_CALLS, HTML_SMALL_CALLS, "label"};
    const struct diff_node *nodes = diff->heaps.items[heap].nodes.items;
    size_t count = diff->heaps.items[heap].nodes.count;
    struct diff_call *calls = diff_prune(&diff->heaps.items[heap], draft->least_weight);
    uint32_t *stacks = memory_zeroed(count, sizeof *stacks);

    for (size_t i = 1; i < count && html_draft_fits(draft); i++) {
        if (!calls[i].is_kept)
            continue;
        const struct diff_function *function = &diff->functions.items[nodes[i].function];
        struct html_frame frame = {function->name, function->short_name,
                                   is_label(diff, function) ? "label" : "", function->module,
                                   function->file};
        stacks[i] = html_draft_call(draft, stacks[nodes[i].parent], nodes[i].function + 1, &frame);
        if (!change_is_empty(&nodes[i].self))
            put_site(draft, diff, heap, stacks[i], &nodes[i].self);
    }

    for (size_t i = 0; i < count; i++)
        if (!change_is_empty(&calls[i].small))
            put_site(draft, diff, heap,
                     html_draft_call(draft, stacks[i], SMALL_CALLS_KEY, &small_calls),
                     &calls[i].small);
    free(stacks);
    free(calls);
}

static void draft_sites(struct html_draft *draft, void *context)
{
    const struct diff *diff = context;

    json_open(&draft->json, "sites", '[');
    for (uint32_t heap = 0; heap < diff->heaps.count; heap++)
        put_sites(draft, diff, heap);
    json_close(&draft->json, ']');
}

static void put_change(struct json_writer *json, const struct diff_heap *heap,
                       const struct change *change)
{
    double margin = diff_margin(heap, change);

    json_put_and_free(json, "figure",
                      memory_format("%s%s", diff_is_noise(heap, change) ? "~" : "",
                                    wording_change(change_amount(change), false).text));
    json_put_and_free(json, "error",
                      margin > 0 ? memory_format("±%s", units_bytes(margin).text)
                                 : memory_copy_text("exact"));
}

static void put_owner(struct json_writer *json, const struct diff *diff,
                      const struct diff_heap *heap, const struct diff_site *site)
{
    const struct diff_function *function = &diff->functions.items[site->function];
    char *text = memory_copy_text(function->short_name);

    json_open(json, NULL, '{');
    json_put_text(json, "label", is_label(diff, function) ? function->name : "");
    json_open(json, "names", '[');
    if (!is_label(diff, function))
        json_put_text(json, NULL, function->name);
    if (site->caller != PROFILE_NONE && !is_label(diff, &diff->functions.items[site->caller])) {
        json_put_text(json, NULL, diff->functions.items[site->caller].name);
        phrase_add(&text, " ← ", "%s", diff->functions.items[site->caller].short_name);
    }
    json_close(json, ']');
    json_put_and_free(json, "text", text);
    put_change(json, heap, &site->change);
    json_close(json, '}');
}

// Its bar is to the scale of the `largest` change.
static void put_group(struct json_writer *json, const struct diff *diff,
                      const struct diff_heap *heap, uint32_t group, double largest)
{
    const struct change *change = &heap->nodes.items[group].total;
    const char *label = diff->functions.items[heap->nodes.items[group].function].name;
    struct diff_ranking owners = diff_rank_group(heap, group, HTML_MOST_OWNERS);

    json_open(json, NULL, '{');
    json_put_text(json, "label", label);
    json_put_text(json, "name", label);
    put_change(json, heap, change);
    json_put_and_free(json, "detail",
                      memory_format("%s → %s", units_bytes(change->before).text,
                                    units_bytes(change->after).text));
    json_put_rounded(json, "share", change_amount(change) / largest);

    json_open(json, "owners", '[');
    array_for_each (site, &owners.rows)
        put_owner(json, diff, heap, site);
    json_close(json, ']');
    json_put_whole(json, "moreOwners", owners.rest_count);
    json_close(json, '}');
    array_free(&owners.rows);
}

static void put_breakdown(struct json_writer *json, const struct diff *diff,
                          const struct diff_heap *heap)
{
    const struct diff_node *nodes = heap->nodes.items;
    diff_groups groups = diff_changed_groups(heap);

    json_open(json, "breakdown", '{');
    json_put_and_free(json, "title", memory_format("What changed in %s memory", heap->name));
    put_change(json, heap, &nodes[0].total);
    json_put_and_free(json, "remark", wording_diff_heap(diff, heap));
    json_open(json, "groups", '[');
    array_for_each (group, &groups)
        put_group(json, diff, heap, *group, fabs(change_amount(&nodes[groups.items[0]].total)));
    json_close(json, ']');
    html_put_empty(json, (const char *[]){"advice", NULL});
    json_close(json, '}');
    array_free(&groups);
}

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
    html_put_empty(json, (const char *[]){"notices", "parts", NULL});
    if (diff->after->derived) {
        put_known_groups(json, diff, heap);
        put_breakdown(json, diff, heap);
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

    html_write_fitting(&json, draft_sites, (void *)diff);
    html_end(&json);
    return 0;
}

// The sites of a diff's page. Each call that allocated on either side is one, with its old and new
// amounts. Where there are too many, those that changed least are summed under their callers, and
// followed by the user's function if that changed much over all its stacks.
#include "daemon/analysis/verdicts/diff_ranking.h"
#include "daemon/base/memory.h"
#include "daemon/report/html/diff_parts.h"
#include "daemon/report/html/draft.h"

// The key of HTML_SMALL_CALLS. That of a function of the diff is its index plus one.
enum { SMALL_CALLS_KEY };

struct page_site {
    struct html_site_key key;
    struct change change;
};

struct attempt {
    struct html_draft *draft;
    const struct diff *diff;
    const struct diff_node *nodes;
    struct diff_call *calls;
    uint32_t *stacks; // of each node that is kept
    double *moved;    // in the sites of each function
    double least;
    ARRAY(struct page_site) sites;
    struct numbering numbers;
};

static void put_amount(struct json_writer *json, const char *key, const struct diff *diff,
                       double amount, double variance)
{
    struct tally bytes = {.bytes = amount, .bytes_variance = variance};
    struct tally blocks = {.blocks = amount, .blocks_variance = variance};

    json_open(json, key, '[');
    html_put_tally(json, diff->after->query->in_blocks ? &blocks : &bytes);
    json_close(json, ']');
}

static void put_site(struct html_draft *draft, const struct diff *diff,
                     const struct page_site *site)
{
    const struct change *change = &site->change;

    html_draft_open_site(draft, &site->key);
    html_put_empty(&draft->json, (const char *[]){"sizes", "lifetimes", NULL});
    put_amount(&draft->json, "before", diff, change->before, change->variance);
    put_amount(&draft->json, metric_name(diff->heaps.items[site->key.heap].metric), diff,
               change->after, 0);
    json_close(&draft->json, '}');
}

static uint32_t call(struct attempt *attempt, uint32_t caller, uint32_t node)
{
    uint32_t index = attempt->nodes[node].function;
    const struct diff_function *function = &attempt->diff->functions.items[index];
    struct html_frame frame = {
        function->name,   function->short_name, html_is_label(attempt->diff, index) ? "label" : "",
        function->module, function->file,       .is_library = function->is_library};

    return html_draft_call(attempt->draft, caller, index + 1, &frame);
}

static uint32_t call_small(struct attempt *attempt, uint32_t caller)
{
    static const struct html_frame frame = {HTML_SMALL_CALLS, HTML_SMALL_CALLS, "label", "", ""};

    return html_draft_call(attempt->draft, caller, SMALL_CALLS_KEY, &frame);
}

static uint32_t origin_of(struct attempt *attempt, const struct diff_node *node)
{
    return call(attempt, node->caller ? call(attempt, 0, node->caller) : 0, node->site);
}

static void add_site(struct attempt *attempt, uint32_t heap, uint32_t index)
{
    const struct diff_node *node = &attempt->nodes[index];
    uint32_t kept = attempt->calls[index].kept;
    bool is_site_kept = attempt->calls[node->site].kept == node->site;
    bool is_site_heavy = attempt->moved[attempt->nodes[node->site].function] >= attempt->least;
    struct html_site_key key = {heap, .stack = attempt->stacks[kept]};

    if (kept != index)
        key.stack = call_small(attempt, key.stack);
    if (!is_site_kept && is_site_heavy)
        key.stack = call(attempt, key.stack, node->site);
    key.origin = is_site_kept || is_site_heavy ? origin_of(attempt, node) : call_small(attempt, 0);

    uint32_t number = numbering_of_pair(&attempt->numbers, key.stack, key.origin);
    if (number == attempt->sites.count) {
        array_push(&attempt->sites)->key = key;
        html_draft_count_site(attempt->draft, key.stack);
    }
    change_add(&attempt->sites.items[number].change, &node->self);
}

static void put_sites(struct html_draft *draft, const struct diff *diff, uint32_t index)
{
    const struct diff_heap *heap = &diff->heaps.items[index];
    const struct diff_node *nodes = heap->nodes.items;
    struct attempt attempt = {draft,
                              diff,
                              nodes,
                              diff_prune(heap, draft->least_weight),
                              memory_zeroed(heap->nodes.count, sizeof(uint32_t)),
                              memory_zeroed(diff->functions.count, sizeof(double))};

    attempt.least = draft->least_weight * fmax(attempt.calls[0].moved, 1);
    array_for_each (node, &heap->nodes)
        attempt.moved[nodes[node->site].function] += fabs(change_amount(&node->self));

    for (uint32_t node = 1; node < heap->nodes.count && html_draft_fits(draft); node++) {
        if (attempt.calls[node].kept == node)
            attempt.stacks[node] = call(&attempt, attempt.stacks[nodes[node].parent], node);
        if (!change_is_empty(&nodes[node].self))
            add_site(&attempt, index, node);
    }
    for (size_t i = 0; i < attempt.sites.count && html_draft_fits(draft); i++)
        put_site(draft, diff, &attempt.sites.items[i]);

    free(attempt.calls);
    free(attempt.stacks);
    free(attempt.moved);
    array_free(&attempt.sites);
    numbering_free(&attempt.numbers);
}

static void draft_sites(struct html_draft *draft, void *context)
{
    const struct diff *diff = context;

    json_open(&draft->json, "sites", '[');
    for (uint32_t heap = 0; heap < diff->heaps.count; heap++)
        put_sites(draft, diff, heap);
    json_close(&draft->json, ']');
}

void html_put_diff_sites(struct json_writer *json, const struct diff *diff)
{
    html_write_fitting(json, draft_sites, (void *)diff);
}

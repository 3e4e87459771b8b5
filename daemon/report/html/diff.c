// A diff as a page. Each call that allocated on either side is a site with its old and new amounts.
// Where there are too many, those that changed least are summed under their callers.
#include <math.h>

#include "daemon/analysis/verdicts/diff.h"
#include "daemon/analysis/verdicts/wording.h"
#include "daemon/base/memory.h"
#include "daemon/report/html/document.h"
#include "daemon/report/html/stacks.h"

// The key of HTML_SMALL_CALLS. That of a function of the diff is its index plus one.
enum { SMALL_CALLS_KEY };

struct attempt {
    FILE *stream;
    const struct diff *diff;
    double least_weight;
    struct html_stacks stacks;
    size_t site_count, frame_count;
};

struct call {
    double moved;        // all growth and shrinkage in it and its callees, neither cancelling
    uint32_t stack;      // of the page; 0 if it is summed, or the root
    struct change small; // the sum of its callees that are too light
};

static bool has_room(const struct attempt *attempt)
{
    return isinf(attempt->least_weight) ||
           html_fits(attempt->stream, attempt->site_count, attempt->frame_count);
}

static void write_amount(const struct attempt *attempt, double amount, double variance)
{
    bool in_blocks = attempt->diff->after->query->in_blocks;
    struct tally bytes = {.bytes = amount, .bytes_variance = variance};
    struct tally blocks = {.blocks = amount, .blocks_variance = variance};

    html_tally(attempt->stream, ":[", in_blocks ? &blocks : &bytes);
    fputc(']', attempt->stream);
}

static void write_site(struct attempt *attempt, size_t heap, uint32_t stack,
                       const struct change *change)
{
    FILE *stream = attempt->stream;

    fprintf(stream,
            "%s{\"heap\":%zu,\"process\":0,\"stack\":%u,\"thread\":0,\"tag\":0,\"sizes\":[],"
            "\"lifetimes\":[],\"before\"",
            html_comma(attempt->site_count++), heap, stack);
    write_amount(attempt, change->before, change->variance);
    html_string(stream, ",", metric_name(attempt->diff->after->metric));
    write_amount(attempt, change->after, 0);
    fputc('}', stream);
    attempt->frame_count += html_stacks_depth(&attempt->stacks, stack);
}

static uint32_t call_function(struct attempt *attempt, uint32_t caller, uint32_t index)
{
    const struct diff_function *function = &attempt->diff->functions.items[index];
    struct html_frame frame = {function->name, function->short_name, "", function->module,
                               function->file};

    return html_stacks_call(&attempt->stacks, caller, index + 1, &frame);
}

static uint32_t call_small(struct attempt *attempt, uint32_t caller)
{
    static const struct html_frame frame = {HTML_SMALL_CALLS, HTML_SMALL_CALLS, "label"};
    return html_stacks_call(&attempt->stacks, caller, SMALL_CALLS_KEY, &frame);
}

static bool is_empty(const struct change *change)
{
    return change->before == 0 && change->after == 0;
}

static void write_sites(struct attempt *attempt, size_t heap)
{
    const struct diff_node *nodes = attempt->diff->heaps.items[heap].nodes.items;
    size_t count = attempt->diff->heaps.items[heap].nodes.count;
    struct call *calls = memory_zeroed(count, sizeof *calls);

    for (size_t i = count - 1; i > 0; i--) {
        calls[i].moved += fabs(change_amount(&nodes[i].self));
        calls[nodes[i].parent].moved += calls[i].moved;
    }

    double least = attempt->least_weight * fmax(calls[0].moved, 1);
    for (size_t i = 1; i < count && has_room(attempt); i++) {
        struct call *caller = &calls[nodes[i].parent];
        if (nodes[i].parent && !caller->stack)
            continue;
        if (calls[i].moved < least) {
            change_add(&caller->small, &nodes[i].total);
            continue;
        }
        calls[i].stack = call_function(attempt, caller->stack, nodes[i].function);
        if (!is_empty(&nodes[i].self))
            write_site(attempt, heap, calls[i].stack, &nodes[i].self);
    }

    for (size_t i = 0; i < count; i++)
        if (!is_empty(&calls[i].small))
            write_site(attempt, heap, call_small(attempt, calls[i].stack), &calls[i].small);
    free(calls);
}

static bool try_weight(FILE *stream, void *context, double least_weight)
{
    struct attempt attempt = {stream, context, least_weight};

    html_stacks_init(&attempt.stacks);
    fputs(",\n\"sites\":[", stream);
    for (size_t heap = 0; heap < attempt.diff->heaps.count; heap++)
        write_sites(&attempt, heap);
    fputc(']', stream);
    html_stacks_write(&attempt.stacks, stream);

    html_stacks_free(&attempt.stacks);
    return has_room(&attempt);
}

static const char *precision_of(const struct diff_heap *heap)
{
    const struct selected_heap *sides[] = {heap->before, heap->after};

    if (!heap->has_margins)
        return "";
    if (heap->least_margin > 0)
        return "sampled";
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        if (sides[i] && (sides[i]->lost_samples || sides[i]->lost_frees))
            return "incomplete";
    return "exact";
}

static void write_heaps(FILE *stream, const struct diff *diff)
{
    fputs(",\"heaps\":[", stream);
    array_for_each (heap, &diff->heaps) {
        const char *only = heap->after ? "only in the new profile" : "only in the old profile";

        html_string(stream, heap == diff->heaps.items ? "{\"name\":" : ",{\"name\":", heap->name);
        html_string(stream, ",\"sampling\":", heap->before && heap->after ? "" : only);
        html_string(stream, ",\"precision\":", precision_of(heap));
        html_amount(stream, ",\"unseen\":", heap->least_margin);
        fputs(",\"notices\":[],\"parts\":[]}", stream);
    }
    fputc(']', stream);
}

int html_write_diff(FILE *stream, const struct diff *diff)
{
    const char *metric = metric_name(diff->after->metric);
    char *subject = memory_format("%s → %s", diff->before_name, diff->after_name);

    html_begin(stream, subject);
    html_string_and_free(stream, "{\"isDiff\":true,\"subject\":", subject);
    html_string(stream, ",\"circumstances\":", wording_subject(diff->after));
    html_string(stream, ",\"unit\":", diff->after->query->in_blocks ? "blocks" : "bytes");
    fprintf(stream, ",\"metric\":\"%s\",\"metrics\":{\"%s\":\"%s, from old to new\"}", metric,
            metric, metric);
    fputs(",\"processes\":[],\"moments\":[],\"findings\":[],\"findingCount\":0", stream);
    html_notices(stream, &diff->notices, true);
    write_heaps(stream, diff);

    int result = html_write_fitting(stream, try_weight, (void *)diff);
    fputc('}', stream);
    html_end(stream);
    return result;
}

#include "daemon/analysis/verdicts/diff.h"

#include <math.h>
#include <string.h>

#include "daemon/analysis/totals/call_tree.h"
#include "daemon/analysis/verdicts/wording.h"
#include "daemon/base/memory.h"

static const double Z_95 = 1.959964;

// What compilers add to the symbol of a specialised copy of a function, in some builds only.
static const char *const CLONE_MARKS[] = {" [clone ", ".constprop.", ".isra.",
                                          ".part.",   ".llvm.",      ".lto_priv."};

// Leads from one selection's call tree to the diff's.
struct side {
    struct call_tree tree;
    ARRAY(uint32_t) nodes;     // of each node of the tree
    ARRAY(uint32_t) functions; // of each frame of the tree, plus one
};

struct builder {
    struct diff *diff;
    struct diff_heap *heap;
    struct side before, after;
    struct table function_index, node_index;
};

static char *without_clone_mark(const char *name)
{
    char *text = memory_copy_text(name);

    for (size_t i = 0; i < COUNT_OF(CLONE_MARKS); i++) {
        char *mark = strstr(text, CLONE_MARKS[i]);
        if (mark && mark != text)
            *mark = '\0';
    }
    return text;
}

static uint32_t add_function(struct builder *builder, const struct frames *frames, uint32_t index)
{
    const struct frame *frame = &frames->frames.items[index];
    const struct function *function = frames_function(frames, index);
    const char *file = basename(profile_text(frames->profile, frame->file));
    char *name = without_clone_mark(function->name);
    uint64_t hash = hash_pair(hash_bytes(name, strlen(name)), hash_bytes(file, strlen(file)));
    struct diff *diff = builder->diff;

    table_for_each_match (match, &builder->function_index, hash) {
        const struct diff_function *known = &diff->functions.items[match.index];
        if (strcmp(known->name, name) == 0 && strcmp(known->file, file) == 0) {
            free(name);
            return match.index;
        }
    }

    table_add(&builder->function_index, hash, (uint32_t)diff->functions.count);
    *array_push(&diff->functions) = (struct diff_function){
        .name = name,
        .short_name = without_clone_mark(function->short_name),
        .file = memory_copy_text(file),
        .module = memory_copy_text(basename(profile_text(frames->profile, frame->module))),
    };
    return (uint32_t)diff->functions.count - 1;
}

static uint32_t function_of(struct builder *builder, struct side *side, uint32_t frame)
{
    if (frame >= side->functions.count)
        array_extend(&side->functions, frame + 1 - side->functions.count);
    if (side->functions.items[frame] == 0)
        side->functions.items[frame] = add_function(builder, &side->tree.frames, frame) + 1;
    return side->functions.items[frame] - 1;
}

static uint32_t child_of(struct builder *builder, uint32_t parent, uint32_t function)
{
    struct diff_heap *heap = builder->heap;
    uint64_t hash = hash_pair(parent, function);

    table_for_each_match (match, &builder->node_index, hash)
        if (heap->nodes.items[match.index].parent == parent &&
            heap->nodes.items[match.index].function == function)
            return match.index;

    table_add(&builder->node_index, hash, (uint32_t)heap->nodes.count);
    *array_push(&heap->nodes) = (struct diff_node){.parent = parent, .function = function};
    return (uint32_t)heap->nodes.count - 1;
}

static void charge(struct builder *builder, struct side *side, uint32_t site, struct change change)
{
    if (change.before == 0 && change.after == 0)
        return;

    uint32_t stack = side->tree.selection->profile->sites.items[site].node;
    uint32_t place = call_tree_place(&side->tree, stack);
    while (side->nodes.count < side->tree.nodes.count) {
        const struct call_node *node = &side->tree.nodes.items[side->nodes.count];
        uint32_t child = child_of(builder, side->nodes.items[node->parent],
                                  function_of(builder, side, node->frame));
        *array_push(&side->nodes) = child;
    }
    change_add(&builder->heap->nodes.items[side->nodes.items[place]].self, &change);
}

static double variance_of(const struct selection *selection, uint32_t site, enum metric metric)
{
    const struct tally *tally = selection_tally(selection, site, metric);
    return selection->query->in_blocks ? tally->blocks_variance : tally->bytes_variance;
}

static double amount_of(const struct selection *selection, uint32_t site)
{
    return selection_amount(selection, selection_tally(selection, site, selection->metric));
}

static bool is_one_run(const struct diff *diff)
{
    return diff->before->filter.profile == diff->after->filter.profile;
}

static double variance_within_run(const struct diff *diff, uint32_t site)
{
    enum metric metric = diff->after->metric;
    double before = variance_of(diff->before, site, metric);
    double after = variance_of(diff->after, site, metric);
    double born = variance_of(diff->after, site, METRIC_ALLOCATED) -
                  variance_of(diff->before, site, METRIC_ALLOCATED);

    if (metric != METRIC_LIVE)
        return fabs(after - before);
    if (diff->before->time > diff->after->time)
        return tally_change_variance(after, before, -born);
    return tally_change_variance(before, after, born);
}

static struct change change_of(const struct builder *builder, const struct side *side,
                               uint32_t site)
{
    const struct diff *diff = builder->diff;
    const struct selection *selection = side->tree.selection;
    double variance = variance_of(selection, site, selection->metric);

    if (is_one_run(diff))
        return (struct change){amount_of(diff->before, site), amount_of(diff->after, site),
                               variance_within_run(diff, site)};
    if (side == &builder->before)
        return (struct change){.before = amount_of(selection, site), .variance = variance};
    return (struct change){.after = amount_of(selection, site), .variance = variance};
}

static void add_side(struct builder *builder, struct side *side, const struct selected_heap *heap)
{
    size_t part_count = side->tree.selection->metric == METRIC_PEAK ? 1 : heap->parts.count;

    call_tree_begin(&side->tree, heap->name);
    builder->heap->nodes.items[0].function =
        function_of(builder, side, side->tree.nodes.items[0].frame);
    side->nodes.count = 0;
    array_push(&side->nodes);

    for (size_t i = 0; i < part_count; i++)
        array_for_each (site, &heap->parts.items[i].sites)
            charge(builder, side, *site, change_of(builder, side, *site));
}

static void sum_and_link(struct diff_heap *heap)
{
    for (uint32_t index = (uint32_t)heap->nodes.count - 1; index > 0; index--) {
        struct diff_node *node = &heap->nodes.items[index];
        struct diff_node *parent = &heap->nodes.items[node->parent];

        change_add(&node->total, &node->self);
        if (node->total.before == 0 && node->total.after == 0)
            continue;
        change_add(&parent->total, &node->total);
        node->next_sibling = parent->first_child;
        parent->first_child = index;
    }
}

static void add_heap(struct builder *builder, const struct selected_heap *before,
                     const struct selected_heap *after)
{
    struct diff *diff = builder->diff;
    unsigned lacks = diff->before->profile->lacks | diff->after->profile->lacks;
    struct diff_heap *heap = array_push(&diff->heaps);
    double unseen = fmax(before ? selection_unseen_bytes(before) : 0,
                         after ? selection_unseen_bytes(after) : 0);

    *heap = (struct diff_heap){
        .name = after ? after->name : before->name,
        .before = before,
        .after = after,
        .has_margins = !(lacks & LACKS_VARIANCE),
        .least_margin =
            diff->after->query->in_blocks ? fmin(unseen, SELECTION_UNSEEN_SAMPLES) : unseen,
    };
    array_push(&heap->nodes);

    builder->heap = heap;
    if (before && !is_one_run(diff))
        add_side(builder, &builder->before, before);
    if (after)
        add_side(builder, &builder->after, after);
    sum_and_link(heap);

    table_free(&builder->node_index);
    builder->node_index = (struct table){0};
}

static const struct selected_heap *heap_named(const struct selection *selection, const char *name)
{
    array_for_each (heap, &selection->heaps)
        if (strcmp(heap->name, name) == 0)
            return heap;
    return NULL;
}

static void add_notices(struct diff *diff, const struct selection *selection, const char *name)
{
    size_t first = diff->notices.count;

    notices_of_profile(&diff->notices, selection);
    notices_of_heaps(&diff->notices, selection);
    if (!is_one_run(diff))
        notices_prefix(&diff->notices, first, name);
}

static void free_side(struct side *side)
{
    call_tree_free(&side->tree);
    array_free(&side->nodes);
    array_free(&side->functions);
}

void diff_make(struct diff *diff)
{
    struct builder builder = {diff};

    call_tree_init(&builder.before.tree, diff->before, CALL_TREE_BY_LINE);
    call_tree_init(&builder.after.tree, diff->after, CALL_TREE_BY_LINE);
    array_for_each (heap, &diff->after->heaps)
        add_heap(&builder, heap_named(diff->before, heap->name), heap);
    array_for_each (heap, &diff->before->heaps)
        if (!heap_named(diff->after, heap->name))
            add_heap(&builder, heap, NULL);
    free_side(&builder.before);
    free_side(&builder.after);
    table_free(&builder.function_index);

    if (!is_one_run(diff))
        add_notices(diff, diff->before, diff->before_name);
    add_notices(diff, diff->after, diff->after_name);
}

void diff_free(struct diff *diff)
{
    array_for_each (function, &diff->functions) {
        free(function->name);
        free(function->short_name);
        free(function->file);
        free(function->module);
    }
    array_for_each (heap, &diff->heaps)
        array_free(&heap->nodes);
    array_free(&diff->functions);
    array_free(&diff->heaps);
    notices_free(&diff->notices);
}

char *diff_describe(const struct diff *diff)
{
    char *text = memory_format("%s %s", metric_name(diff->after->metric),
                               diff->after->query->in_blocks ? "blocks" : "bytes");

    if (!is_one_run(diff) || diff->after->metric == METRIC_PEAK)
        return text;
    return wording_join(text, ", ",
                        memory_format("%s → %s", units_time(diff->before->time).text,
                                      units_time(diff->after->time).text));
}

char *diff_describe_heap(const struct diff *diff, const struct diff_heap *heap)
{
    if (!heap->before || !heap->after)
        return memory_format("only in %s", heap->before ? diff->before_name : diff->after_name);
    if (!heap->has_margins)
        return memory_copy_text("sampling error unknown: a pprof file does not give it");

    char *text = wording_sampling(heap->before);
    if (heap->before->interval == heap->after->interval)
        return text;
    text = wording_join(text, " → ", wording_sampling(heap->after));
    if (diff->after->metric == METRIC_PEAK)
        text = wording_join(text, "; ", memory_copy_text("a sampled peak runs high"));
    return text;
}

double diff_margin(const struct diff_heap *heap, const struct change *change)
{
    return heap->has_margins ? fmax(Z_95 * sqrt(change->variance), heap->least_margin) : 0;
}

bool diff_is_noise(const struct diff_heap *heap, const struct change *change)
{
    return change_amount(change) != 0 && fabs(change_amount(change)) <= diff_margin(heap, change);
}

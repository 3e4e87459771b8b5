#include "daemon/analysis/verdicts/diff.h"

#include <math.h>
#include <string.h>

#include "common/record.h"
#include "daemon/analysis/select/diff_files.h"
#include "daemon/analysis/select/numbering.h"
#include "daemon/analysis/totals/call_tree.h"
#include "daemon/base/memory.h"
#include "daemon/profile/heap_names.h"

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
    struct diff_files files;
    struct numbering functions;
    struct numbering calls; // of the heap: one for each node but the root
};

static uint32_t add_without_clone_mark(struct profile *pool, const char *name)
{
    char *text = memory_copy_text(name);

    for (size_t i = 0; i < COUNT_OF(CLONE_MARKS); i++) {
        char *mark = strstr(text, CLONE_MARKS[i]);
        if (mark && mark != text)
            *mark = '\0';
    }
    uint32_t string = profile_string(pool, text);
    free(text);
    return string;
}

static uint32_t add_function(struct builder *builder, const struct frames *frames, uint32_t index)
{
    const struct frame *frame = &frames->frames.items[index];
    const struct function *function = frames_function(frames, index);
    struct profile *pool = builder->diff->pool;
    uint32_t name = add_without_clone_mark(pool, function->name);
    uint32_t short_name = add_without_clone_mark(pool, function->short_name);
    const char *path = profile_text(frames->profile, frame->file);
    uint32_t file = profile_string(pool, diff_files_name(&builder->files, path));
    uint32_t module = profile_string(pool, basename(profile_text(frames->profile, frame->module)));

    uint32_t number = numbering_of_pair(&builder->functions, name, file);
    if (number == builder->diff->functions.count)
        *array_push(&builder->diff->functions) = (struct diff_function){
            profile_text(pool, name), profile_text(pool, short_name), profile_text(pool, file),
            profile_text(pool, module), library_is_passed_over(frames, index)};
    return number;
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
    uint32_t child = 1 + numbering_of_pair(&builder->calls, parent, function);

    if (child == builder->heap->nodes.count)
        *array_push(&builder->heap->nodes) =
            (struct diff_node){.parent = parent, .function = function};
    return child;
}

static void charge(struct builder *builder, struct side *side, uint32_t site, struct change change)
{
    if (change_is_empty(&change))
        return;

    uint32_t stack = side->tree.selection->profile->sites.items[site].node;
    uint32_t place = call_tree_place_innermost(&side->tree, stack);
    uint32_t own = call_tree_place(&side->tree, stack);
    while (side->nodes.count < side->tree.nodes.count) {
        const struct call_node *node = &side->tree.nodes.items[side->nodes.count];
        uint32_t child = child_of(builder, side->nodes.items[node->parent],
                                  function_of(builder, side, node->frame));
        *array_push(&side->nodes) = child;
    }

    struct diff_node *node = &builder->heap->nodes.items[side->nodes.items[place]];
    change_add(&node->self, &change);
    node->site = side->nodes.items[own];
    node->caller = side->nodes.items[call_tree_shown_caller(&side->tree, own)];
}

static double variance_of(const struct selection *selection, uint32_t site, enum metric metric)
{
    const struct tally *tally = selection_tally(selection, site, metric);
    return selection->query->in_blocks ? tally->blocks_variance : tally->bytes_variance;
}

static double amount_of(const struct selection *selection, uint32_t site, enum metric metric)
{
    return selection_amount(selection, selection_tally(selection, site, metric));
}

static double variance_within_run(const struct diff *diff, uint32_t site, enum metric metric)
{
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
    enum metric metric = builder->heap->metric;
    double variance = variance_of(selection, site, metric);

    if (diff->is_one_run)
        return (struct change){amount_of(diff->before, site, metric),
                               amount_of(diff->after, site, metric),
                               variance_within_run(diff, site, metric)};
    if (side == &builder->before)
        return (struct change){.before = amount_of(selection, site, metric), .variance = variance};
    return (struct change){.after = amount_of(selection, site, metric), .variance = variance};
}

static void add_side(struct builder *builder, struct side *side, const struct selected_heap *heap)
{
    call_tree_begin(&side->tree, heap->name);
    builder->heap->nodes.items[0].function =
        function_of(builder, side, side->tree.nodes.items[0].frame);
    side->nodes.count = 0;
    array_push(&side->nodes);

    for (size_t i = 0; i < selection_summed_parts(heap, builder->heap->metric); i++)
        array_for_each (site, &heap->parts.items[i].sites)
            charge(builder, side, *site, change_of(builder, side, *site));
}

static void sum_and_link(struct diff_heap *heap)
{
    for (uint32_t index = (uint32_t)heap->nodes.count - 1; index > 0; index--) {
        struct diff_node *node = &heap->nodes.items[index];
        struct diff_node *parent = &heap->nodes.items[node->parent];

        change_add(&node->total, &node->self);
        if (change_is_empty(&node->total))
            continue;
        change_add(&parent->total, &node->total);
        node->next_sibling = parent->first_child;
        parent->first_child = index;
    }
}

// As in a call tree, a measured total is sure whatever its shares are.
static void settle_groups(const struct diff *diff, struct diff_heap *heap)
{
    struct diff_node *nodes = heap->nodes.items;

    if (diff->after->derived->has_exact_total)
        nodes[0].total.variance = 0;
    for (uint32_t node = nodes[0].first_child; node; node = nodes[node].next_sibling) {
        const char *label = diff->functions.items[nodes[node].function].name;
        double before;
        double after;
        if (derived_group_variance(diff->before->derived, label, &before) &&
            derived_group_variance(diff->after->derived, label, &after))
            nodes[node].total.variance = before + after;
    }
}

static enum precision precision_of(const struct diff *diff, const struct diff_heap *heap)
{
    if ((diff->before->profile->lacks | diff->after->profile->lacks) & LACKS_VARIANCE)
        return PRECISION_UNKNOWN;
    if (heap->least_margin > 0)
        return PRECISION_SAMPLED;
    bool has_losses =
        (heap->before && heap->before->has_losses) || (heap->after && heap->after->has_losses);
    if (diff->after->derived)
        has_losses |= diff->before->derived->scans.unknown || diff->after->derived->scans.unknown;
    return has_losses ? PRECISION_INCOMPLETE : PRECISION_EXACT;
}

static void add_heap(struct builder *builder, const struct selected_heap *before,
                     const struct selected_heap *after)
{
    struct diff *diff = builder->diff;
    struct diff_heap *heap = array_push(&diff->heaps);
    bool lacks_frees = (before && before->lacks_frees) || (after && after->lacks_frees);
    double unseen = fmax(before ? selection_unseen_bytes(before) : 0,
                         after ? selection_unseen_bytes(after) : 0);

    *heap = (struct diff_heap){
        .name = after ? after->name : before->name,
        .before = before,
        .after = after,
        .metric = lacks_frees ? METRIC_ALLOCATED : diff->after->metric,
        .is_covered = (!before || before->is_covered) && (!after || after->is_covered),
        .least_margin = diff->after->query->in_blocks ? unseen / SELECTION_SMALL_BLOCK : unseen,
    };
    heap->precision = precision_of(diff, heap);
    array_push(&heap->nodes);

    builder->heap = heap;
    if (before && !diff->is_one_run)
        add_side(builder, &builder->before, before);
    if (after)
        add_side(builder, &builder->after, after);
    sum_and_link(heap);
    if (diff->after->derived)
        settle_groups(diff, heap);

    numbering_free(&builder->calls);
}

static void free_side(struct side *side)
{
    call_tree_free(&side->tree);
    array_free(&side->nodes);
    array_free(&side->functions);
}

// Python's total stands for the heaps that it covers, if both sides have one.
static bool is_compared(const struct diff *diff, const struct selected_heap *heap)
{
    const struct selected_heap *before = selection_find_heap(diff->before, heap->name);
    const struct selected_heap *after = selection_find_heap(diff->after, heap->name);
    bool has_totals = selection_find_heap(diff->before, PYTHON_TOTAL) &&
                      selection_find_heap(diff->after, PYTHON_TOTAL);

    if (heap_is_total(heap->name))
        return has_totals || diff->after->query->heaps.count;
    return !has_totals || (before && !before->is_covered) || (after && !after->is_covered);
}

void diff_make(struct diff *diff)
{
    struct builder builder = {diff};

    diff->pool = profile_create();
    diff->is_one_run = diff->before->filter.profile == diff->after->filter.profile;
    diff_files_init(&builder.files, diff->before->profile, diff->after->profile);
    call_tree_init(&builder.before.tree, diff->before, CALL_TREE_OF_SITES);
    call_tree_init(&builder.after.tree, diff->after, CALL_TREE_OF_SITES);
    builder.before.tree.wrappers = builder.after.tree.wrappers; // so that sites match
    array_for_each (heap, &diff->after->heaps)
        if (is_compared(diff, heap))
            add_heap(&builder, selection_find_heap(diff->before, heap->name), heap);
    array_for_each (heap, &diff->before->heaps)
        if (!selection_find_heap(diff->after, heap->name) && is_compared(diff, heap))
            add_heap(&builder, heap, NULL);
    free_side(&builder.before);
    free_side(&builder.after);
    diff_files_free(&builder.files);
    numbering_free(&builder.functions);
}

void diff_free(struct diff *diff)
{
    profile_destroy(diff->pool);
    array_for_each (heap, &diff->heaps)
        array_free(&heap->nodes);
    array_free(&diff->functions);
    array_free(&diff->heaps);
}

static void add_notices(notice_list *notices, const struct selection *selection, const char *name)
{
    notices_append(notices, notices_of_profile(selection), name);
    notices_append(notices, notices_of_heaps(selection), name);
}

notice_list diff_notices(const struct diff *diff)
{
    notice_list notices = {0};

    if (diff->after->derived && diff->after->derived->source == diff->before->derived->source) {
        notices_append(&notices, notices_of_derivation(diff->before), diff->before_name);
        add_notices(&notices, diff->after, NULL);
        return notices;
    }
    if (!diff->is_one_run)
        add_notices(&notices, diff->before, diff->before_name);
    add_notices(&notices, diff->after, diff->is_one_run ? NULL : diff->after_name);
    return notices;
}

double diff_margin(const struct diff_heap *heap, const struct change *change)
{
    bool is_measured = heap->after && heap->after->is_measured && change->variance <= 0;

    if (heap->precision == PRECISION_UNKNOWN || is_measured)
        return 0;
    return fmax(Z_95 * sqrt(change->variance), heap->least_margin);
}

bool diff_is_noise(const struct diff_heap *heap, const struct change *change)
{
    return change_amount(change) != 0 && fabs(change_amount(change)) <= diff_margin(heap, change);
}

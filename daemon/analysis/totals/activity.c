#include "daemon/analysis/totals/activity.h"

#include <stdio.h>
#include <string.h>

#include "daemon/analysis/select/numbering.h"
#include "daemon/analysis/totals/call_tree.h"
#include "daemon/base/units.h"

struct builder {
    const frame_path *path;
    activity_list rows;
    struct numbering keys;
};

static void set_values(struct activity *row, struct span span, const struct selected_heap *heap)
{
    uint64_t time = span.now->time - span.before->time;
    double allocated = fmax(row->totals[METRIC_ALLOCATED].bytes - row->allocated_before, 0);

    row->lacks_frees = heap->lacks_frees;
    row->values[COLUMN_LIVE] = activity_amount(row)->bytes;
    row->values[COLUMN_PEAK] = row->totals[METRIC_PEAK].bytes;
    row->values[COLUMN_RATE] = time ? allocated * SECOND / (double)time : 0;
    row->values[COLUMN_BLOCKS] = activity_amount(row)->blocks;
}

activity_list activity_of_heaps(struct span span)
{
    activity_list rows = {0};

    array_for_each (heap, &span.now->heaps) {
        const struct selected_heap *before = selection_find_heap(span.before, heap->name);
        struct activity *row = array_push(&rows);
        memcpy(row->totals, heap->totals, sizeof row->totals);
        row->allocated_before = before ? before->totals[METRIC_ALLOCATED].bytes : 0;
        set_values(row, span, heap);
    }
    return rows;
}

static uint64_t hash_text(const char *text)
{
    return hash_bytes(text, strlen(text));
}

static uint64_t key_of(const struct call_tree *tree, uint32_t node)
{
    const struct profile *profile = tree->selection->profile;
    const struct frame *frame = call_tree_frame(tree, node);
    const char *place = profile_text(profile, frame->file ? frame->file : frame->module);

    return hash_pair(hash_pair(hash_text(call_tree_function(tree, node)->name), frame->line),
                     hash_text(place));
}

// The node that is beyond the path on this stack, or 0 if the stack does not go that way.
static uint32_t follow_path(const struct call_tree *tree, uint32_t node, const frame_path *path)
{
    array_for_each (frame, path) {
        if (node == 0 || key_of(tree, node) != frame->key)
            return 0;
        node = call_tree_caller(tree, node);
    }
    return node;
}

// The first stack gives a row its callers, and each later one keeps those that it shares.
static void share_callers(struct activity *row, const struct call_tree *tree, uint32_t node,
                          bool is_first)
{
    uint32_t most = is_first ? ACTIVITY_CALLERS : row->caller_count;
    uint32_t count = 0;

    for (node = call_tree_caller(tree, node); node && count < most; count++) {
        uint32_t function = call_tree_frame(tree, node)->function;
        if (!is_first && row->callers[count] != function)
            break;
        row->callers[count] = function;
        node = call_tree_caller(tree, node);
    }
    row->has_more_callers |= node != 0 || count < row->caller_count;
    row->caller_count = count;
}

// The past only adds to rows that there are now, so it must come last.
static void add_tree(struct builder *builder, struct call_tree *tree,
                     const struct selected_heap *heap, enum metric metric, bool is_past)
{
    call_tree_build(tree, heap, metric);
    for (uint32_t leaf = 1; leaf < tree->nodes.count; leaf++) {
        struct tally self = call_tree_self(tree, leaf);
        uint32_t node = self.samples ? follow_path(tree, leaf, builder->path) : 0;
        if (!node)
            continue;

        uint64_t key = key_of(tree, node);
        uint32_t number = numbering_of(&builder->keys, key);
        bool is_new = number >= builder->rows.count;
        if (is_past) {
            if (!is_new)
                builder->rows.items[number].allocated_before += self.bytes;
            continue;
        }
        if (is_new) {
            struct activity *row = array_push(&builder->rows);
            *row = (struct activity){.key = key, .frame = tree->nodes.items[node].frame};
            snprintf(row->via, sizeof row->via, "%s",
                     builder->path->count ? "" : call_tree_via(tree, node));
        }
        share_callers(&builder->rows.items[number], tree, node, is_new);
        tally_add(&builder->rows.items[number].totals[metric], &self);
    }
}

// Ties go by the other columns and then by key, so that rows do not jump about.
static int compare_rows(const void *left, const void *right, void *order)
{
    const struct activity *first = left;
    const struct activity *second = right;

    for (unsigned i = 0; i <= COLUMN_COUNT; i++) {
        enum column column = i == 0 ? *(const enum column *)order : i - 1;
        if (first->values[column] != second->values[column])
            return first->values[column] > second->values[column] ? -1 : 1;
    }
    return (first->key > second->key) - (first->key < second->key);
}

activity_list activity_of_frames(struct span span, const struct selected_heap *heap,
                                 const frame_path *path, enum column order, struct frames *frames)
{
    const struct selected_heap *before = selection_find_heap(span.before, heap->name);
    struct builder builder = {path};
    struct call_tree tree;

    call_tree_init(&tree, span.now, CALL_TREE_OF_SITES | CALL_TREE_HIGHEST_PEAK);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        add_tree(&builder, &tree, heap, metric, false);
    *frames = call_tree_keep_frames(&tree);

    if (before) {
        call_tree_init(&tree, span.before, CALL_TREE_OF_SITES);
        if (tree.wrappers)
            tree.wrappers = selection_wrappers(span.now);
        add_tree(&builder, &tree, before, METRIC_ALLOCATED, true);
        call_tree_free(&tree);
    }
    numbering_free(&builder.keys);
    array_for_each (row, &builder.rows)
        set_values(row, span, heap);
    if (builder.rows.count > 0)
        qsort_r(builder.rows.items, builder.rows.count, sizeof(struct activity), compare_rows,
                &order);
    return builder.rows;
}

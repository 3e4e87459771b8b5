#include "daemon/top/rows.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "daemon/analysis/totals/call_tree.h"
#include "daemon/base/memory.h"

enum { MOST_CALLERS_SHOWN = 8 };

// The stacks that make up one row. Frames are those of the present moment's tree.
struct group {
    uint64_t key;
    uint32_t frame;
    uint32_t callers[MOST_CALLERS_SHOWN]; // the functions that all of its stacks share
    uint32_t caller_count;
    bool has_more_callers;
    struct tally totals[METRIC_COUNT];
    double allocated_before;
};

struct grouping {
    const frame_path *path;
    ARRAY(struct group) groups;
    struct table index;
};

const struct selected_heap *rows_find_heap(const struct selection *selection, const char *name)
{
    if (!selection || !name)
        return NULL;
    array_for_each (heap, &selection->heaps)
        if (strcmp(heap->name, name) == 0)
            return heap;
    return NULL;
}

static void set_figures(struct row *row, struct span span, const struct tally *totals,
                        double allocated_before)
{
    uint64_t time = span.now->time - (span.before ? span.before->time : 0);
    double allocated = fmax(totals[METRIC_ALLOCATED].bytes - allocated_before, 0);

    row->live = totals[METRIC_LIVE];
    row->values[COLUMN_LIVE] = totals[METRIC_LIVE].bytes;
    row->values[COLUMN_PEAK] = totals[METRIC_PEAK].bytes;
    row->values[COLUMN_RATE] = time ? allocated * SECOND / (double)time : 0;
    row->values[COLUMN_BLOCKS] = totals[METRIC_LIVE].blocks;
}

row_list rows_of_heaps(struct span span)
{
    row_list rows = {0};

    array_for_each (heap, &span.now->heaps) {
        const struct selected_heap *before = rows_find_heap(span.before, heap->name);
        struct row *row = array_push(&rows);
        row->name = memory_copy_text(heap->name);
        set_figures(row, span, heap->totals, before ? before->totals[METRIC_ALLOCATED].bytes : 0);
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

static struct group *find_group(const struct grouping *grouping, uint64_t key)
{
    table_for_each_match (match, &grouping->index, key)
        if (grouping->groups.items && grouping->groups.items[match.index].key == key)
            return &grouping->groups.items[match.index];
    return NULL;
}

// The first stack gives a group its callers, and each later one keeps those that it shares.
static void share_callers(struct group *group, const struct call_tree *tree, uint32_t node,
                          bool is_first)
{
    uint32_t most = is_first ? MOST_CALLERS_SHOWN : group->caller_count;
    uint32_t count = 0;

    for (node = call_tree_caller(tree, node); node && count < most; count++) {
        uint32_t function = call_tree_frame(tree, node)->function;
        if (!is_first && group->callers[count] != function)
            break;
        group->callers[count] = function;
        node = call_tree_caller(tree, node);
    }
    group->has_more_callers |= node != 0 || count < group->caller_count;
    group->caller_count = count;
}

static struct group *join_group(struct grouping *grouping, const struct call_tree *tree,
                                uint32_t node)
{
    uint64_t key = key_of(tree, node);
    struct group *group = find_group(grouping, key);
    bool is_first = !group;

    if (is_first) {
        table_add(&grouping->index, key, (uint32_t)grouping->groups.count);
        group = array_push(&grouping->groups);
        *group = (struct group){key, tree->nodes.items[node].frame};
    }
    share_callers(group, tree, node, is_first);
    return group;
}

// The node whose row is charged with what `leaf` allocated itself, or 0 if there is none.
static uint32_t charged_node(const struct grouping *grouping, const struct call_tree *tree,
                             uint32_t leaf, struct tally *self)
{
    *self = call_tree_self(tree, leaf);
    return self->samples ? follow_path(tree, leaf, grouping->path) : 0;
}

static void add_present(struct grouping *grouping, const struct call_tree *tree, enum metric metric)
{
    for (uint32_t leaf = 1; leaf < tree->nodes.count; leaf++) {
        struct tally self;
        uint32_t node = charged_node(grouping, tree, leaf, &self);
        if (node)
            tally_add(&join_group(grouping, tree, node)->totals[metric], &self);
    }
}

static void add_past(struct grouping *grouping, const struct selection *before, const char *name)
{
    const struct selected_heap *heap = rows_find_heap(before, name);
    struct call_tree tree;

    if (!heap)
        return;
    call_tree_init(&tree, before, CALL_TREE_BY_LINE);
    call_tree_build(&tree, heap, METRIC_ALLOCATED);
    for (uint32_t leaf = 1; leaf < tree.nodes.count; leaf++) {
        struct tally self;
        uint32_t node = charged_node(grouping, &tree, leaf, &self);
        struct group *group = node ? find_group(grouping, key_of(&tree, node)) : NULL;
        if (group)
            group->allocated_before += self.bytes;
    }
    call_tree_free(&tree);
}

static char *describe_place(const struct frames *frames, uint32_t index)
{
    const struct frame *frame = &frames->frames.items[index];
    const char *file = basename(profile_text(frames->profile, frame->file));
    const char *module = basename(profile_text(frames->profile, frame->module));

    if (*file)
        return frame->line ? memory_format("%s:%u", file, frame->line) : memory_copy_text(file);
    bool name_has_module = strstr(frames_function(frames, index)->name, "+0x");
    return memory_copy_text(name_has_module ? "" : module);
}

static char *describe_callers(const struct frames *frames, const struct group *group)
{
    char *text = memory_copy_text(group->has_more_callers ? " ← …" : "");

    for (uint32_t i = group->caller_count; i-- > 0;) {
        char *outer = text;
        text =
            memory_format(" ← %s%s", frames->functions.items[group->callers[i]].short_name, outer);
        free(outer);
    }
    return text;
}

// Ties go by the other columns and then by key, so that rows do not jump about.
static int compare_rows(const void *left, const void *right, void *order)
{
    const struct row *first = left;
    const struct row *second = right;

    for (unsigned i = 0; i <= COLUMN_COUNT; i++) {
        enum column column = i == 0 ? *(const enum column *)order : i - 1;
        if (first->values[column] != second->values[column])
            return first->values[column] > second->values[column] ? -1 : 1;
    }
    return (first->key > second->key) - (first->key < second->key);
}

row_list rows_of_frames(struct span span, const struct selected_heap *heap, const frame_path *path,
                        enum column order)
{
    struct grouping grouping = {path};
    struct call_tree tree;
    row_list rows = {0};

    call_tree_init(&tree, span.now, CALL_TREE_BY_LINE | CALL_TREE_HIGHEST_PEAK);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        call_tree_build(&tree, heap, metric);
        add_present(&grouping, &tree, metric);
    }
    add_past(&grouping, span.before, heap->name);

    array_for_each (group, &grouping.groups) {
        struct row *row = array_push(&rows);
        row->key = group->key;
        row->name = memory_copy_text(frames_function(&tree.frames, group->frame)->short_name);
        row->place = describe_place(&tree.frames, group->frame);
        row->callers = describe_callers(&tree.frames, group);
        set_figures(row, span, group->totals, group->allocated_before);
    }
    if (rows.count > 0)
        qsort_r(rows.items, rows.count, sizeof *rows.items, compare_rows, &order);

    call_tree_free(&tree);
    table_free(&grouping.index);
    array_free(&grouping.groups);
    return rows;
}

void rows_free(row_list *rows)
{
    array_for_each (row, rows) {
        free(row->name);
        free(row->place);
        free(row->callers);
    }
    array_free(rows);
}

struct units_text row_figure(const struct row *row, enum column column)
{
    struct units_text result;

    if (column == COLUMN_BLOCKS)
        return units_count(row->values[column]);
    snprintf(result.text, sizeof result.text, "%.28s%s", units_bytes(row->values[column]).text,
             column == COLUMN_RATE ? "/s" : "");
    return result;
}

#include "daemon/inspect/jemalloc/forest.h"

#include <sys/param.h>

#include "daemon/base/memory.h"

enum { MOST_TREES = 16, ATTEMPTS = 3 };

// Leaves whose spans do not overlap. It does not matter which copy of jemalloc each is from.
struct tree {
    ARRAY(const struct leaf *) leaves;
    size_t leaves_begun;
    struct leaf_reader entries;
    struct extent_reader records;

    uint64_t page; // the next to look at
    bool has_extent, follows_change;
    struct extent extent;
};

struct forest {
    const base_list *bases;
    struct tree trees[MOST_TREES];
    size_t count;
    struct tree *given; // whose extent the caller has
};

enum lookup { LOOKUP_EMPTY, LOOKUP_STALE, LOOKUP_FOUND };

static enum lookup look_up_once(const struct forest *forest, struct tree *tree)
{
    struct leaf_entry entry = leaf_entry_of(&tree->entries, tree->page);
    struct extent *extent = &tree->extent;

    if (!entry.record)
        return LOOKUP_EMPTY;
    if (entry.record % RECORD_ALIGNMENT || !bases_at(forest->bases, entry.record) ||
        !extent_read(&tree->records, entry.record, extent) || tree->page < extent->start ||
        tree->page >= extent->end)
        return LOOKUP_STALE;

    // An extent that is being purged looks active, but its entry has no class. Nor has the entry of
    // a large block's last page, which in another leaf can pass for its first.
    bool is_in_use = extent->kind == EXTENT_SLAB || extent->kind == EXTENT_LARGE;
    bool is_first = tree->page == extent->start && extent->end <= tree->entries.leaf->span.end;
    if (is_in_use && is_first && entry.size_class != extent->size_class)
        extent->kind = EXTENT_UNSETTLED;
    return LOOKUP_FOUND;
}

// The entry and the record were read ahead at different times, so a doubt is a reason to read both
// again.
static enum lookup look_up(const struct forest *forest, struct tree *tree)
{
    for (int attempt = 1;; attempt++) {
        enum lookup result = look_up_once(forest, tree);
        if (attempt == ATTEMPTS || (result == LOOKUP_EMPTY && attempt > 1) ||
            (result == LOOKUP_FOUND && tree->extent.kind != EXTENT_UNSETTLED))
            return result;
        window_forget(&tree->entries.window);
        extent_reader_forget(&tree->records);
    }
}

static bool begin_next_leaf(struct tree *tree)
{
    if (tree->leaves_begun == tree->leaves.count)
        return false;

    const struct leaf *leaf = tree->leaves.items[tree->leaves_begun++];
    tree->entries.leaf = leaf;
    tree->records.build = leaf->build;
    tree->records.page_shift = leaf->shape.page_shift;
    tree->page = leaf->span.start;
    return true;
}

static void advance(const struct forest *forest, struct tree *tree)
{
    tree->has_extent = tree->follows_change = false;
    while (!tree->has_extent && reader_step(tree->entries.reader)) {
        const struct leaf *leaf = tree->entries.leaf;
        if (!leaf || tree->page >= leaf->span.end) {
            if (!begin_next_leaf(tree))
                return;
            continue;
        }

        enum lookup result = look_up(forest, tree);
        tree->has_extent = result == LOOKUP_FOUND;
        tree->follows_change |= result == LOOKUP_STALE;
        if (tree->has_extent)
            tree->page = tree->extent.end;
        else
            tree->page = leaf_next_page(&tree->entries,
                                        tree->page + (UINT64_C(1) << leaf->shape.page_shift));
    }
}

static bool add_leaf(struct forest *forest, const struct leaf *leaf)
{
    for (size_t i = 0; i < MOST_TREES; i++) {
        struct tree *tree = &forest->trees[i];
        size_t count = tree->leaves.count;
        if (count == 0 || tree->leaves.items[count - 1]->span.end <= leaf->span.start) {
            *array_push(&tree->leaves) = leaf;
            forest->count = MAX(forest->count, i + 1);
            return true;
        }
    }
    return false;
}

struct forest *forest_open(struct reader *reader, const base_list *bases, const leaf_list *leaves)
{
    struct forest *forest = memory_zeroed(1, sizeof *forest);

    forest->bases = bases;
    array_for_each (leaf, leaves) {
        if (!add_leaf(forest, leaf)) {
            forest_close(forest);
            return NULL;
        }
    }
    for (size_t i = 0; i < forest->count; i++) {
        struct tree *tree = &forest->trees[i];
        tree->entries.reader = tree->records.reader = reader;
        advance(forest, tree);
    }
    return forest;
}

void forest_close(struct forest *forest)
{
    for (size_t i = 0; forest && i < forest->count; i++)
        array_free(&forest->trees[i].leaves);
    free(forest);
}

struct extent *forest_next(struct forest *forest, bool *follows_change)
{
    struct tree *lowest = NULL;

    if (forest->given)
        advance(forest, forest->given);
    for (size_t i = 0; i < forest->count; i++) {
        struct tree *tree = &forest->trees[i];
        if (tree->has_extent && (!lowest || tree->extent.start < lowest->extent.start))
            lowest = tree;
    }

    forest->given = lowest;
    *follows_change = lowest && lowest->follows_change;
    return lowest ? &lowest->extent : NULL;
}

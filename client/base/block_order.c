// The functions recurse as deep as the tree, which is about 60 small frames for ten million blocks.
// NOLINTBEGIN(misc-no-recursion)
#include "client/base/block_order.h"

static uint64_t priority(uint32_t slot)
{
    uint64_t bits = (slot + UINT64_C(1)) * 0x9e3779b97f4a7c15;
    return (bits ^ bits >> 32) * 0xbf58476d1ce4e5b9;
}

static uint32_t update_reach(struct block_table *table, uint32_t slot)
{
    struct order_node *node = &table->nodes[slot];

    node->reach = block_order_last(table, slot);
    if (node->left != NO_SLOT && table->nodes[node->left].reach > node->reach)
        node->reach = table->nodes[node->left].reach;
    if (node->right != NO_SLOT && table->nodes[node->right].reach > node->reach)
        node->reach = table->nodes[node->right].reach;
    return slot;
}

static void split(struct block_table *table, uint32_t root, uint64_t id, uint32_t *below,
                  uint32_t *above)
{
    if (root == NO_SLOT) {
        *below = *above = NO_SLOT;
        return;
    }

    struct order_node *node = &table->nodes[root];
    if (table->entries[root].id < id) {
        *below = root;
        split(table, node->right, id, &node->right, above);
    } else {
        *above = root;
        split(table, node->left, id, below, &node->left);
    }
    update_reach(table, root);
}

static uint32_t merge(struct block_table *table, uint32_t below, uint32_t above)
{
    if (below == NO_SLOT || above == NO_SLOT)
        return below == NO_SLOT ? above : below;

    if (priority(below) > priority(above)) {
        table->nodes[below].right = merge(table, table->nodes[below].right, above);
        return update_reach(table, below);
    }
    table->nodes[above].left = merge(table, below, table->nodes[above].left);
    return update_reach(table, above);
}

static uint32_t *child_towards(struct block_table *table, uint32_t root, uint32_t slot)
{
    struct order_node *node = &table->nodes[root];
    return table->entries[slot].id < table->entries[root].id ? &node->left : &node->right;
}

void block_order_insert(struct block_table *table, uint32_t slot)
{
    uint32_t *link = &table->roots[table->entries[slot].heap];
    uint64_t last = block_order_last(table, slot);

    for (; *link != NO_SLOT && priority(*link) > priority(slot);
         link = child_towards(table, *link, slot))
        if (table->nodes[*link].reach < last)
            table->nodes[*link].reach = last;

    split(table, *link, table->entries[slot].id, &table->nodes[slot].left,
          &table->nodes[slot].right);
    *link = update_reach(table, slot);
}

static uint32_t remove_from(struct block_table *table, uint32_t root, uint32_t slot)
{
    if (root == slot)
        return merge(table, table->nodes[slot].left, table->nodes[slot].right);

    uint32_t *child = child_towards(table, root, slot);
    *child = remove_from(table, *child, slot);
    return update_reach(table, root);
}

void block_order_remove(struct block_table *table, uint32_t slot)
{
    uint32_t *root = &table->roots[table->entries[slot].heap];
    *root = remove_from(table, *root, slot);
}

bool block_order_start(struct block_table *table, uint32_t heap)
{
    if (table->is_ordered[heap])
        return true;
    if (!table->nodes)
        table->nodes = pages_map(table->capacity * sizeof *table->nodes);
    if (!table->nodes)
        return false;

    struct blocked_signals signals = system_block_signals();
    table->is_ordered[heap] = true;
    table->roots[heap] = NO_SLOT;
    for (uint32_t slot = 0; slot < table->taken; slot++) {
        if (table->entries[slot].heap != heap)
            continue;
        table->nodes[slot].span = 0;
        if (table->entries[slot].is_attached)
            block_order_insert(table, slot);
    }
    system_unblock_signals(signals);
    return true;
}

static uint32_t root_of(const struct block_table *table, uint32_t heap)
{
    return table->is_ordered[heap] ? table->roots[heap] : NO_SLOT;
}

uint32_t block_order_next(const struct block_table *table, uint32_t heap, uint64_t first,
                          uint64_t last, uint32_t *cursor)
{
    uint32_t found = NO_SLOT;

    for (; !table->is_ordered[heap] && *cursor < table->taken; ++*cursor) {
        struct block_entry entry = table->entries[*cursor];
        if (entry.is_attached && entry.heap == heap && entry.id >= first && entry.id <= last)
            return *cursor;
    }
    for (uint32_t slot = root_of(table, heap); slot != NO_SLOT;) {
        uint64_t id = table->entries[slot].id;
        if (id >= first && id <= last)
            found = slot;
        slot = id >= first ? table->nodes[slot].left : table->nodes[slot].right;
    }
    return found;
}

// If the left subtree reaches `first` and holds no overlap, its reach comes from a block that
// starts after `last`, and so does every block to the right of it.
uint32_t block_order_overlap(const struct block_table *table, uint32_t heap, uint64_t first,
                             uint64_t last)
{
    for (uint32_t slot = root_of(table, heap); slot != NO_SLOT;) {
        const struct order_node *node = &table->nodes[slot];
        if (node->left != NO_SLOT && table->nodes[node->left].reach >= first)
            slot = node->left;
        else if (table->entries[slot].id > last)
            break;
        else if (block_order_last(table, slot) >= first)
            return slot;
        else
            slot = node->right;
    }
    return NO_SLOT;
}
// NOLINTEND(misc-no-recursion)

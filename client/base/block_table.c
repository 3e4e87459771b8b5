#include "client/base/block_table.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 4096,
    FIRST_BUCKET_BITS = 12,
    FIRST_LARGE_BITS = 17,
    LAST_BUCKET_BITS = 29,
};

static_assert(NEAR_MASK >> NEAR_SHIFT >> FIRST_BUCKET_BITS == 0, "neighbours fit the first table");

// One of the arrays by slot.
struct column {
    void **items;
    size_t width;
};

enum { COLUMNS = 3 };

static void list_columns(struct block_table *table, struct column columns[COLUMNS])
{
    columns[0] = (struct column){(void **)&table->entries, sizeof *table->entries};
    columns[1] = (struct column){(void **)&table->details, table->detail_size};
    columns[2] = (struct column){(void **)&table->nodes, sizeof *table->nodes};
}

static size_t buckets_size(uint32_t bits)
{
    return sizeof(uint32_t) << bits;
}

// The live samples have a filter in front and, once they are many, few bytes to spare. The tables
// with details are searched at every call.
static uint32_t most_blocks(const struct block_table *table, uint32_t bits)
{
    if (table->detail_size)
        return 1U << bits;
    return bits < FIRST_LARGE_BITS ? 1U << bits >> 2 : 2U << bits;
}

static void link_all(struct block_table *table)
{
    memset(table->buckets, 0xff, buckets_size(table->bucket_bits));
    table->count = 0;
    for (uint32_t slot = 0; slot < table->taken; slot++) {
        struct block_entry entry = table->entries[slot];
        if (entry.is_attached)
            block_table_link(table, slot, entry.heap, entry.id);
        table->count += entry.is_attached;
    }
}

static bool replace_buckets(struct block_table *table, uint32_t bits)
{
    uint32_t *buckets = pages_map(buckets_size(bits));

    if (!buckets)
        return false;
    pages_unmap(table->buckets, buckets_size(table->bucket_bits));
    table->buckets = buckets;
    table->bucket_bits = bits;
    table->bucket_shift = 64 - bits;
    table->grow_at = bits < LAST_BUCKET_BITS ? most_blocks(table, bits) : UINT32_MAX;
    link_all(table);
    return true;
}

void block_table_repair(struct block_table *table)
{
    link_all(table);
    memset(table->roots, 0xff, sizeof table->roots);
    for (uint32_t slot = 0; slot < table->taken; slot++)
        if (table->entries[slot].is_attached && table->is_ordered[table->entries[slot].heap])
            block_order_insert(table, slot);
}

bool block_table_open(struct block_table *table, uint32_t detail_size)
{
    memset(table, 0, sizeof *table);
    table->capacity = FIRST_CAPACITY;
    table->first_unused = NO_SLOT;
    table->detail_size = detail_size;

    table->entries = pages_map(FIRST_CAPACITY * sizeof *table->entries);
    if (detail_size)
        table->details = pages_map((size_t)FIRST_CAPACITY * detail_size);
    if (table->entries && (table->details || !detail_size) &&
        replace_buckets(table, FIRST_BUCKET_BITS))
        return true;
    block_table_close(table);
    return false;
}

void block_table_close(struct block_table *table)
{
    struct column columns[COLUMNS];

    list_columns(table, columns);
    for (int i = 0; i < COLUMNS; i++)
        pages_unmap(*columns[i].items, table->capacity * columns[i].width);
    pages_unmap(table->buckets, buckets_size(table->bucket_bits));
    memset(table, 0, sizeof *table);
}

void block_table_shrink(struct block_table *table)
{
    struct column columns[COLUMNS];

    list_columns(table, columns);
    for (int i = 0; i < COLUMNS; i++)
        if (*columns[i].items)
            pages_discard(*columns[i].items, table->capacity * columns[i].width);
    table->taken = 0;
    table->first_unused = NO_SLOT;
    replace_buckets(table, FIRST_BUCKET_BITS);
}

size_t block_table_memory(const struct block_table *table)
{
    size_t width = sizeof *table->entries + table->detail_size;

    if (table->nodes)
        width += sizeof *table->nodes;
    return table->buckets ? table->taken * width + buckets_size(table->bucket_bits) : 0;
}

static bool resize_column(struct column column, size_t old_capacity, size_t capacity)
{
    if (!*column.items)
        return true;

    void *items = pages_resize(*column.items, old_capacity * column.width, capacity * column.width);
    if (items)
        *column.items = items;
    return items != NULL;
}

static void grow_columns(struct block_table *table)
{
    size_t capacity = table->capacity;
    struct column columns[COLUMNS];
    int grown = 0;

    list_columns(table, columns);
    while (grown < COLUMNS && capacity < MAX_SLOTS &&
           resize_column(columns[grown], capacity, 2 * capacity))
        grown++;
    if (grown == COLUMNS) {
        table->capacity *= 2;
        return;
    }

    while (grown-- > 0)
        resize_column(columns[grown], 2 * capacity, capacity);
}

static void set_moving(struct block_table *table, bool is_moving)
{
    atomic_signal_fence(memory_order_seq_cst);
    table->is_moving = is_moving;
    atomic_signal_fence(memory_order_seq_cst);
}

uint32_t block_table_take_new(struct block_table *table)
{
    if (unlikely(table->taken == table->capacity)) {
        struct blocked_signals signals = system_block_signals();
        set_moving(table, true);
        grow_columns(table);
        set_moving(table, false);
        system_unblock_signals(signals);
    }
    return table->taken < table->capacity ? table->taken++ : NO_SLOT;
}

// Without the memory the table is still right, only slower.
void block_table_grow_buckets(struct block_table *table)
{
    struct blocked_signals signals = system_block_signals();

    set_moving(table, true);
    if (!replace_buckets(table, table->bucket_bits + 1))
        table->grow_at += table->grow_at / 4;
    set_moving(table, false);
    system_unblock_signals(signals);
}

#include "client/core/block_table.h"

#include <string.h>

#include "client/core/block_order.h"

enum {
    FIRST_CAPACITY = 4096,
    FIRST_BUCKET_BITS = 12,
    LAST_BUCKET_BITS = 29,
    BLOCKS_PER_BUCKET = 2
};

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

void *block_table_map(const struct block_table *table, size_t size)
{
    return table->is_inherited ? pages_map(size) : pages_map_unforked(size);
}

static size_t buckets_size(uint32_t bits)
{
    return sizeof(uint32_t) << bits;
}

static uint32_t *bucket_of(const struct block_table *table, uint32_t heap, uint64_t id)
{
    uint64_t hash = (id + ((uint64_t)heap << 48)) * 0x9e3779b97f4a7c15;
    return &table->buckets[hash >> (64 - table->bucket_bits)];
}

static void link_entry(struct block_table *table, uint32_t slot)
{
    struct block_entry *entry = &table->entries[slot];
    uint32_t *bucket = bucket_of(table, entry->heap, entry->id);

    entry->next = *bucket;
    *bucket = slot;
}

static bool replace_buckets(struct block_table *table, uint32_t bits)
{
    uint32_t *buckets = block_table_map(table, buckets_size(bits));

    if (!buckets)
        return false;
    memset(buckets, 0xff, buckets_size(bits));
    pages_unmap(table->buckets, buckets_size(table->bucket_bits));
    table->buckets = buckets;
    table->bucket_bits = bits;
    table->grow_at = bits < LAST_BUCKET_BITS ? (uint32_t)BLOCKS_PER_BUCKET << bits : UINT32_MAX;

    for (uint32_t slot = 0; slot < table->taken; slot++)
        if (table->entries[slot].is_attached)
            link_entry(table, slot);
    return true;
}

bool block_table_open(struct block_table *table, uint32_t detail_size, bool is_inherited)
{
    memset(table, 0, sizeof *table);
    table->capacity = FIRST_CAPACITY;
    table->first_unused = NO_SLOT;
    table->detail_size = detail_size;
    table->is_inherited = is_inherited;

    table->entries = block_table_map(table, FIRST_CAPACITY * sizeof *table->entries);
    if (detail_size)
        table->details = block_table_map(table, (size_t)FIRST_CAPACITY * detail_size);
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

static __attribute__((noinline)) bool grow_columns(struct block_table *table)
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
        return true;
    }

    while (grown-- > 0)
        resize_column(columns[grown], 2 * capacity, capacity);
    return false;
}

uint32_t block_table_take(struct block_table *table, uint32_t heap, uint64_t id)
{
    uint32_t slot = table->first_unused;

    if (slot != NO_SLOT)
        table->first_unused = table->entries[slot].next;
    else if (table->taken < table->capacity || grow_columns(table))
        slot = table->taken++;
    else
        return NO_SLOT;

    table->entries[slot] = (struct block_entry){.id = id, .heap = (uint16_t)heap};
    if (unlikely(table->is_ordered[heap]))
        table->nodes[slot].span = 0;
    return slot;
}

void block_table_attach(struct block_table *table, uint32_t slot)
{
    link_entry(table, slot);
    table->entries[slot].is_attached = true;
    if (unlikely(table->is_ordered[table->entries[slot].heap]))
        block_order_insert(table, slot);

    // Without the memory the table is still right, only slower.
    if (unlikely(++table->count >= table->grow_at) &&
        !replace_buckets(table, table->bucket_bits + 1))
        table->grow_at += table->grow_at / 4;
}

// Returns the link that holds the block's slot, or NO_SLOT.
static inline uint32_t *find_link(const struct block_table *table, uint32_t heap, uint64_t id)
{
    uint32_t *link = bucket_of(table, heap, id);

    while (*link != NO_SLOT &&
           (table->entries[*link].id != id || table->entries[*link].heap != heap))
        link = &table->entries[*link].next;
    return link;
}

uint32_t block_table_find(const struct block_table *table, uint32_t heap, uint64_t id)
{
    return *find_link(table, heap, id);
}

uint32_t block_table_detach(struct block_table *table, uint32_t heap, uint64_t id)
{
    uint32_t *link = find_link(table, heap, id);
    uint32_t slot = *link;

    if (slot == NO_SLOT)
        return NO_SLOT;
    *link = table->entries[slot].next;
    table->entries[slot].is_attached = false;
    table->count--;
    if (unlikely(table->is_ordered[heap]))
        block_order_remove(table, slot);
    return slot;
}

#include "daemon/base/table.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/memory.h"

enum { FIRST_SLOTS = 16 };

static void place(struct table *table, struct table_slot slot)
{
    size_t position = slot.hash;
    while (table->slots[position & table->mask].index_plus_one)
        position++;
    table->slots[position & table->mask] = slot;
}

static void grow(struct table *table)
{
    struct table_slot *old = table->slots;
    size_t old_size = old ? table->mask + 1 : 0;
    size_t size = old ? 2 * old_size : FIRST_SLOTS;

    table->slots = memory_zeroed(size, sizeof *table->slots);
    table->mask = size - 1;
    for (size_t i = 0; i < old_size; i++)
        if (old[i].index_plus_one)
            place(table, old[i]);
    free(old);
}

void table_add(struct table *table, uint64_t hash, uint32_t index)
{
    if (!table->slots || 3 * table->count >= 2 * table->mask)
        grow(table);
    place(table, (struct table_slot){(uint32_t)hash, index + 1});
    table->count++;
}

void table_free(struct table *table)
{
    free(table->slots);
    *table = (struct table){0};
}

uint64_t hash_bytes(const void *bytes, size_t size)
{
    const char *next = bytes;
    uint64_t hash = size;
    uint64_t word;

    for (; size >= sizeof word; size -= sizeof word, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        hash = hash_pair(hash, word);
    }

    word = 0;
    if (size)
        memcpy(&word, next, size);
    return hash_pair(hash, word);
}

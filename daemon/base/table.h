// The hash table. It maps hashes to indexes into an array that the caller keeps, so the caller
// compares keys:
//
//     table_for_each_match (match, &table, hash)
//         if (same(&items[match.index], key))
//             return match.index;
//     table_add(&table, hash, new_index);
//
// A zeroed table is empty. Nothing is ever removed.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct table_slot {
    uint32_t hash;
    uint32_t index_plus_one; // 0 in an empty slot
};

struct table {
    struct table_slot *slots;
    size_t mask;
    size_t count;
};

struct table_match {
    uint32_t hash;
    uint32_t index;
    size_t position;
};

#define table_for_each_match(match, table, hash) \
    for (struct table_match match = table_first(hash); table_next((table), &(match));)

static inline struct table_match table_first(uint64_t hash)
{
    return (struct table_match){.hash = (uint32_t)hash, .position = (uint32_t)hash};
}

static inline bool table_next(const struct table *table, struct table_match *match)
{
    while (table->slots) {
        struct table_slot slot = table->slots[match->position++ & table->mask];
        if (slot.index_plus_one == 0)
            break;
        if (slot.hash == match->hash) {
            match->index = slot.index_plus_one - 1;
            return true;
        }
    }
    return false;
}

// Has the processor fetch the place where a search for `hash` will begin.
static inline void table_prefetch(const struct table *table, uint64_t hash)
{
    if (table->slots)
        __builtin_prefetch(&table->slots[(uint32_t)hash & table->mask]);
}

void table_add(struct table *table, uint64_t hash, uint32_t index);
void table_free(struct table *table);

static inline uint64_t hash_fold(uint64_t left, uint64_t right)
{
    unsigned __int128 product = (unsigned __int128)left * right;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_pair(uint64_t first, uint64_t second)
{
    return hash_fold(hash_fold(first ^ 0x5be0cd19137e2179, 0x9e3779b97f4a7c15) ^ second,
                     0xbb67ae8584caa73b);
}

uint64_t hash_bytes(const void *bytes, size_t size);

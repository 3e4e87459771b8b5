// Numbers keys from 0, in the order that they are first seen. A zeroed one is empty.
#pragma once

#include "daemon/base/array.h"
#include "daemon/base/table.h"

struct numbering {
    ARRAY(uint64_t) keys;
    struct table index;
};

// UINT32_MAX if it has none.
static inline uint32_t numbering_find(const struct numbering *numbering, uint64_t key)
{
    table_for_each_match (match, &numbering->index, hash_pair(key, 0))
        if (numbering->keys.items && numbering->keys.items[match.index] == key)
            return match.index;
    return UINT32_MAX;
}

static inline uint32_t numbering_of(struct numbering *numbering, uint64_t key)
{
    uint32_t known = numbering_find(numbering, key);

    if (known != UINT32_MAX)
        return known;
    table_add(&numbering->index, hash_pair(key, 0), (uint32_t)numbering->keys.count);
    *array_push(&numbering->keys) = key;
    return (uint32_t)numbering->keys.count - 1;
}

static inline uint32_t numbering_of_pair(struct numbering *numbering, uint32_t first,
                                         uint32_t second)
{
    return numbering_of(numbering, (uint64_t)first << 32 | second);
}

static inline void numbering_free(struct numbering *numbering)
{
    array_free(&numbering->keys);
    table_free(&numbering->index);
}

// The item with that number, in an array that has one for each key. A new key gets a zeroed one.
#define numbered_item(array, number)                                             \
    ({                                                                           \
        size_t number_ = (number);                                               \
        number_ < (array)->count ? &(array)->items[number_] : array_push(array); \
    })

// The growable array. A zeroed one is empty. Growing it may move the items.
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define ARRAY(type)      \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

// Appends `added` zeroed items and returns the first.
#define array_extend(array, added)                     \
    ((__typeof__((array)->items))array_extend_untyped( \
        (array), sizeof(__typeof__(*(array)->items)), (added)))

// Appends one zeroed item and returns it.
#define array_push(array) array_extend(array, 1)

#define array_free(array) \
    (free((void *)(array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)

// Declares `item` and points it at each item in turn. The array must not grow meanwhile.
#define array_for_each(item, array)                             \
    for (__typeof__((array)->items + 0)(item) = (array)->items; \
         (item) && (item) < (array)->items + (array)->count; (item)++)

__attribute__((returns_nonnull)) void *array_extend_untyped(void *any_array, size_t size,
                                                            size_t added);

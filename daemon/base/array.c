#include "daemon/base/array.h"

#include <string.h>

#include "daemon/base/memory.h"

void *array_extend_untyped(void *items_field, size_t *count, size_t *capacity, size_t size,
                           size_t added)
{
    char *items;
    memcpy(&items, items_field, sizeof items);

    if (!items || added > *capacity - *count) {
        *capacity = *count + added + *capacity / 2 + 4;
        items = memory_resize(items, *capacity, size);
        memcpy(items_field, &items, sizeof items);
    }

    char *first = items + *count * size;
    memset(first, 0, added * size);
    *count += added;
    return first;
}

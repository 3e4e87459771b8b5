#include "daemon/base/array.h"

#include <string.h>

#include "daemon/base/memory.h"

void *array_extend_untyped(void *any_array, size_t size, size_t added)
{
    ARRAY(char) array;
    memcpy(&array, any_array, sizeof array);

    if (!array.items || added > array.capacity - array.count) {
        array.capacity = array.count + added + array.capacity / 2 + 4;
        array.items = memory_resize(array.items, array.capacity, size);
    }

    char *first = array.items + array.count * size;
    memset(first, 0, added * size);
    array.count += added;
    memcpy(any_array, &array, sizeof array);
    return first;
}

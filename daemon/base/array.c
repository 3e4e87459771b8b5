#include "daemon/base/array.h"

#include "daemon/base/memory.h"

void array_grow_untyped(void *any_array, size_t size, size_t added)
{
    ARRAY(char) array;
    memcpy(&array, any_array, sizeof array);

    array.capacity = array.count + added + array.capacity / 2 + 4;
    array.items = memory_resize(array.items, array.capacity, size);
    memcpy(any_array, &array, sizeof array);
}

#include "daemon/symbols/range_index.h"

void range_index_add(struct range_index *index, uint64_t start, uint64_t end, uint64_t value)
{
    if (start != 0 && start < end)
        *array_push(&index->ranges) = (struct range){.start = start, .end = end, .value = value};
}

// Among equal starts, the search meets the lowest value first.
static int compare_ranges(const void *left_range, const void *right_range)
{
    const struct range *left = left_range, *right = right_range;

    if (left->start != right->start)
        return left->start < right->start ? -1 : 1;
    return (left->value < right->value) - (left->value > right->value);
}

void range_index_sort(struct range_index *index)
{
    if (index->ranges.count)
        qsort(index->ranges.items, index->ranges.count, sizeof(struct range), compare_ranges);

    uint64_t reach = 0;
    array_for_each (range, &index->ranges) {
        if (range->end > reach)
            reach = range->end;
        range->reach = reach;
    }
}

void range_index_free(struct range_index *index)
{
    array_free(&index->ranges);
}

static size_t count_starting_by(const struct range_index *index, uint64_t address)
{
    size_t low = 0, high = index->ranges.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (index->ranges.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct range *range_index_find(const struct range_index *index, uint64_t address,
                                     const struct range *previous)
{
    const struct range *ranges = index->ranges.items;
    size_t count = previous ? (size_t)(previous - ranges) : count_starting_by(index, address);

    for (; count > 0 && ranges[count - 1].reach > address; count--)
        if (ranges[count - 1].end > address)
            return &ranges[count - 1];
    return NULL;
}

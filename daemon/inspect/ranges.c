#include "daemon/inspect/ranges.h"

#include <stdlib.h>
#include <sys/param.h>

static int compare_ranges(const void *left, const void *right)
{
    uint64_t first = ((const struct range *)left)->start;
    uint64_t second = ((const struct range *)right)->start;

    return (first > second) - (first < second);
}

void ranges_tidy(range_list *ranges)
{
    size_t kept = 0;

    if (ranges->count)
        qsort(ranges->items, ranges->count, sizeof *ranges->items, compare_ranges);
    array_for_each (range, ranges) {
        struct range *last = kept ? &ranges->items[kept - 1] : NULL;
        if (last && range->start <= last->end)
            last->end = MAX(range->end, last->end);
        else if (range->start < range->end)
            ranges->items[kept++] = *range;
    }
    ranges->count = kept;
}

// The index of the first that ends after an address.
static size_t first_after(const range_list *ranges, uint64_t address)
{
    size_t low = 0;

    for (size_t high = ranges->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (ranges->items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool ranges_take_outside(const range_list *ranges, struct range *range, struct range *piece)
{
    size_t next = first_after(ranges, range->start);

    if (next < ranges->count && ranges->items[next].start <= range->start)
        range->start = ranges->items[next++].end;
    *piece = *range;
    if (next < ranges->count)
        piece->end = MIN(piece->end, ranges->items[next].start);
    range->start = piece->end;
    return piece->start < piece->end;
}

bool ranges_hold(const range_list *ranges, uint64_t address)
{
    size_t next = first_after(ranges, address);

    return next < ranges->count && ranges->items[next].start <= address;
}

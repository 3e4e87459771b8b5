#include "daemon/inspect/page_set.h"

#include <sys/param.h>

static uint64_t bit_of(uint64_t page)
{
    return UINT64_C(1) << page % PAGES_IN_GROUP;
}

void page_set_add(page_set *set, uint64_t page)
{
    if (!set->count || set->items[set->count - 1].number != page / PAGES_IN_GROUP)
        array_push(set)->number = page / PAGES_IN_GROUP;
    set->items[set->count - 1].members |= bit_of(page);
}

static int compare_groups(const void *left, const void *right)
{
    const struct page_group *a = left, *b = right;

    return (a->number > b->number) - (a->number < b->number);
}

void page_set_finish(page_set *set)
{
    size_t kept = 0;
    uint64_t rank = 0;

    if (set->count)
        qsort(set->items, set->count, sizeof *set->items, compare_groups);
    array_for_each (group, set) {
        if (kept && set->items[kept - 1].number == group->number)
            set->items[kept - 1].members |= group->members;
        else
            set->items[kept++] = *group;
    }
    set->count = kept;

    array_for_each (group, set) {
        group->rank = rank;
        rank += (uint64_t)__builtin_popcountll(group->members);
    }
}

// The index of the page's group, or of the first after it.
static size_t find(const page_set *set, uint64_t page)
{
    size_t low = 0, high = set->count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        if (set->items[middle].number < page / PAGES_IN_GROUP)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool holds(const page_set *set, size_t index, uint64_t page)
{
    return index < set->count && set->items[index].number == page / PAGES_IN_GROUP;
}

void page_set_remove(page_set *set, uint64_t page)
{
    size_t index = find(set, page);

    if (holds(set, index, page))
        set->items[index].members &= ~bit_of(page);
}

uint64_t page_set_rank(const page_set *set, uint64_t page, bool *is_member)
{
    size_t index = find(set, page);

    *is_member = false;
    if (holds(set, index, page)) {
        const struct page_group *group = &set->items[index];
        *is_member = group->members & bit_of(page);
        return group->rank + (uint64_t)__builtin_popcountll(group->members & (bit_of(page) - 1));
    }
    if (!index)
        return 0;
    const struct page_group *before = &set->items[index - 1];
    return before->rank + (uint64_t)__builtin_popcountll(before->members);
}

static uint64_t first_of(const struct page_group *group, uint64_t bits)
{
    return group->number * PAGES_IN_GROUP + (uint64_t)__builtin_ctzll(bits);
}

uint64_t page_set_next(const page_set *set, uint64_t page, uint64_t end)
{
    for (size_t index = find(set, page); index < set->count; index++) {
        const struct page_group *group = &set->items[index];
        uint64_t bits = group->members & (holds(set, index, page) ? -bit_of(page) : UINT64_MAX);
        if (bits)
            return MIN(first_of(group, bits), end);
    }
    return end;
}

uint64_t page_set_next_absent(const page_set *set, uint64_t page, uint64_t end)
{
    for (size_t index = find(set, page); page < end && holds(set, index, page); index++) {
        const struct page_group *group = &set->items[index];
        uint64_t bits = ~group->members & -bit_of(page);
        page = bits ? first_of(group, bits) : (group->number + 1) * PAGES_IN_GROUP;
        if (bits)
            break;
    }
    return MIN(page, end);
}

// Threads' heaps are found by looking at aligned addresses, and not by following the arenas' lists.
// A list would be lost at a link in a page that was swapped out, or is newer than the residency.
#include "daemon/inspect/glibc/heaps.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/inspect/glibc/mapped_chunks.h"

// A heap is aligned to its greatest size: 64 MiB, or four huge pages with glibc.malloc.hugetlb=2.
enum { HEAP_ALIGNMENT = 8 << 20 };

// The kernel splits a mapping where its protection changes, so neighbours are joined.
static range_list find_anonymous(const struct space *space)
{
    range_list ranges = {0};

    array_for_each (mapping, space_mappings(space)) {
        const char *name = mapping->name;
        if (mapping->inode || mapping->is_shared ||
            (*name && strcmp(name, "[heap]") != 0 && strncmp(name, "[anon:", 6) != 0))
            continue;
        if (ranges.count && ranges.items[ranges.count - 1].end == mapping->start)
            ranges.items[ranges.count - 1].end = mapping->end;
        else
            *array_push(&ranges) = (struct range){mapping->start, mapping->end};
    }
    return ranges;
}

static bool read_heap_info(const struct heaps *heaps, struct range within, struct heap_info *info)
{
    uint64_t start = within.start;

    if (!space_read(heaps->space, start, info, sizeof *info))
        return false;
    uint64_t info_size = info->arena % HEAP_ALIGNMENT;
    bool is_first = info->arena - info_size == start;
    return (info_size == sizeof *info || info_size == sizeof *info + 16) &&
           is_first == !info->previous && info->previous % HEAP_ALIGNMENT == 0 &&
           (info->size | info->accessible_size) % heaps->page_size == 0 && info->size &&
           info->size <= info->accessible_size && info->accessible_size <= within.end - start;
}

static int compare_arena_address(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key, other = ((const struct arena *)item)->address;

    return (address > other) - (address < other);
}

// An arena lies in its first heap, so the first round finds the arenas and the second the heaps.
static void try_thread_heap(struct heaps *heaps, struct range within, bool is_first_round)
{
    struct heap_info info;
    struct arena found;
    uint64_t start = within.start;

    if (!read_heap_info(heaps, within, &info))
        return;
    if (is_first_round) {
        if (!info.previous && arena_read(heaps->space, info.arena, &found))
            *array_push(&heaps->arenas) = found;
        return;
    }

    const struct arena *arena = bsearch(&info.arena, heaps->arenas.items, heaps->arenas.count,
                                        sizeof *arena, compare_arena_address);
    if (arena)
        *array_push(&heaps->list) = (struct heap){
            .range = {start, start + info.accessible_size},
            .first = info.previous ? start + info.arena % HEAP_ALIGNMENT
                                   : align_up(arena_end(arena), CHUNK_ALIGNMENT),
            .end = start + info.size,
            .kind = HEAP_OF_THREAD,
            .arena = (uint32_t)(arena - heaps->arenas.items),
        };
}

static void find_thread_heaps(struct heaps *heaps, const range_list *anonymous, bool is_first_round)
{
    array_for_each (range, anonymous) {
        uint64_t at = align_up(range->start, HEAP_ALIGNMENT);
        for (; (at = space_next_resident(heaps->space, at, range->end)) < range->end;
             at = align_up(at + 1, HEAP_ALIGNMENT))
            if (at % HEAP_ALIGNMENT == 0)
                try_thread_heap(heaps, (struct range){at, range->end}, is_first_round);
    }
}

static void add_break_heap(struct heaps *heaps, const range_list *anonymous, uint32_t index)
{
    const struct arena *arena = &heaps->arenas.items[index];
    uint64_t start = align_up(arena->sbrk_base, CHUNK_ALIGNMENT);

    array_for_each (range, anonymous) {
        uint64_t end = MIN(arena->sbrk_base + arena->system_bytes, range->end);
        if (range->start <= start && start < end)
            *array_push(&heaps->list) =
                (struct heap){{start, end}, start, end, HEAP_OF_BREAK, index};
    }
}

static int compare_heaps(const void *left, const void *right)
{
    const struct heap *a = left, *b = right;

    return (a->range.start > b->range.start) - (a->range.start < b->range.start);
}

// One that lies in another is a copy in a block, or a forgery.
static void sort_heaps(heap_list *list)
{
    size_t kept = 0;

    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, compare_heaps);
    array_for_each (heap, list)
        if (!kept || heap->range.start >= list->items[kept - 1].range.end)
            list->items[kept++] = *heap;
    list->count = kept;
}

// Both are in order.
static void subtract(range_list *ranges, const range_list *holes)
{
    range_list rest = {0};
    size_t next = 0;

    array_for_each (range, ranges) {
        uint64_t at = range->start;
        for (; next < holes->count && holes->items[next].start < range->end; next++) {
            const struct range *hole = &holes->items[next];
            if (hole->start > at)
                *array_push(&rest) = (struct range){at, hole->start};
            at = MAX(at, hole->end);
            if (at > range->end)
                break;
        }
        if (at < range->end)
            *array_push(&rest) = (struct range){at, range->end};
    }
    array_free(ranges);
    *ranges = rest;
}

static void subtract_heaps(range_list *ranges, heap_list *list)
{
    range_list holes = {0};

    sort_heaps(list);
    array_for_each (heap, list)
        *array_push(&holes) = heap->range;
    subtract(ranges, &holes);
    array_free(&holes);
}

// Its pieces start on page boundaries, but for the first, which may follow a static program's TLS.
static void add_scattered_heaps(struct heaps *heaps, const range_list *unclaimed, uint32_t index)
{
    uint64_t base = align_up(heaps->arenas.items[index].sbrk_base, CHUNK_ALIGNMENT);

    array_for_each (range, unclaimed) {
        uint64_t start = align_up(range->start, CHUNK_ALIGNMENT);
        uint64_t end = align_down(range->end, heaps->page_size);
        uint64_t cuts[] = {start, start < base && base < end ? base : start, end};
        for (int i = 0; i < 2; i++)
            if (cuts[i] < cuts[i + 1])
                *array_push(&heaps->list) = (struct heap){
                    {cuts[i], cuts[i + 1]}, cuts[i], cuts[i + 1], HEAP_SCATTERED, index};
    }
    sort_heaps(&heaps->list);
}

// Finds what no arena points to, in the anonymous memory that is left.
static void find_unlisted(struct heaps *heaps, range_list *unclaimed)
{
    const struct arena *scattered = NULL;
    uint64_t mapped_bytes = 0;
    bool is_total_known = false;

    array_for_each (arena, &heaps->arenas) {
        mapped_bytes += arena->mapped_bytes;
        is_total_known |= arena->sbrk_base != 0;
        if (arena->is_scattered && (!scattered || arena->system_bytes > scattered->system_bytes))
            scattered = arena;
    }

    subtract_heaps(unclaimed, &heaps->list);
    mapped_chunks_find(heaps, unclaimed, is_total_known ? mapped_bytes : UINT64_MAX, false);
    subtract_heaps(unclaimed, &heaps->list);

    // The slow search is only for what malloc's own total says is still missing.
    array_for_each (heap, &heaps->list)
        if (heap->kind == HEAP_MAPPED)
            mapped_bytes -= MIN(mapped_bytes, heap->range.end - heap->range.start);
    mapped_chunks_find(heaps, unclaimed, mapped_bytes, true);
    subtract_heaps(unclaimed, &heaps->list);

    if (scattered)
        add_scattered_heaps(heaps, unclaimed, (uint32_t)(scattered - heaps->arenas.items));
}

bool heaps_find(struct heaps *heaps, struct space *space, const range_list *taken)
{
    range_list anonymous = find_anonymous(space);

    *heaps = (struct heaps){.space = space, .page_size = (uint64_t)getpagesize()};
    find_thread_heaps(heaps, &anonymous, true);
    size_t thread_arenas = heaps->arenas.count;
    if (thread_arenas)
        find_thread_heaps(heaps, &anonymous, false);

    arenas_find_main(space, &heaps->arenas);
    for (size_t i = thread_arenas; i < heaps->arenas.count; i++)
        if (!heaps->arenas.items[i].is_scattered)
            add_break_heap(heaps, &anonymous, (uint32_t)i);

    bool has_main_arena = heaps->arenas.count > thread_arenas;
    if (has_main_arena && taken)
        subtract(&anonymous, taken);
    if (has_main_arena)
        find_unlisted(heaps, &anonymous);
    array_free(&anonymous);

    if (has_main_arena && heaps->list.count)
        return true;
    heaps_free(heaps);
    return false;
}

void heaps_free(struct heaps *heaps)
{
    array_free(&heaps->arenas);
    array_free(&heaps->list);
}

static int compare_heap_address(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct heap *heap = item;

    return address < heap->first ? -1 : address >= heap->end;
}

bool heaps_may_hold(const struct heaps *heaps, uint64_t address)
{
    if (address % CHUNK_ALIGNMENT)
        return false;

    const struct heap *heap = bsearch(&address, heaps->list.items, heaps->list.count,
                                      sizeof *heaps->list.items, compare_heap_address);
    return heap && heap->kind != HEAP_MAPPED;
}

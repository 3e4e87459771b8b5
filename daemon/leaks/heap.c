#include "daemon/leaks/heap.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/inspect/glibc/heaps.h"
#include "daemon/inspect/ranges.h"
#include "daemon/inspect/walk.h"

enum { SMALLEST_PAGE = 4096 };

struct builder {
    struct frozen_heap *heap;
    const struct scan_block *next, *end; // those that are to be merged with glibc's, in order
};

// A pointer to just past a block keeps it too.
static void add_listed_before(struct builder *builder, uint64_t address)
{
    for (; builder->next < builder->end && builder->next->address < address; builder->next++)
        if (builder->next->address + WORD >= builder->heap->map.end)
            block_map_add(&builder->heap->map, builder->next->address,
                          builder->next->address + builder->next->size + 1);
}

static void visit(void *context, enum visited what, uint64_t address, uint64_t size)
{
    struct builder *builder = context;
    struct frozen_heap *heap = builder->heap;
    uint64_t end = address + size;

    if (what != VISITED_BLOCK) {
        *array_push(what == VISITED_ARENA ? &heap->allocators : &heap->unwalked) =
            (struct range){address, end};
        return;
    }

    // What looks like an mmapped chunk may be a mapping of the program's, which it knows by its
    // start.
    add_listed_before(builder, address);
    if (address % SMALLEST_PAGE == CHUNK_HEADER && end % SMALLEST_PAGE == 0)
        block_map_add(&heap->map, address - CHUNK_HEADER, end);
    else
        block_map_add(&heap->map, address, end + WORD);
}

// Returns the ranges that are glibc's.
static range_list build(struct builder builder, struct space *space, const struct scan *scan)
{
    struct walk_visitor visitor = {visit, &builder};
    struct heap_walk walk = {0};
    range_list taken = {0};

    array_for_each (range, &scan->own)
        *array_push(&taken) = *range;
    array_for_each (mapping, &scan->mappings)
        *array_push(&taken) = mapping->range;
    ranges_tidy(&taken);

    glibc_walk(&(struct walk_request){space, &taken, .visitor = &visitor}, &walk);
    add_listed_before(&builder, UINT64_MAX);
    block_map_finish(&builder.heap->map);
    array_free(&taken);
    ranges_tidy(&walk.ranges);
    return walk.ranges;
}

static int compare_blocks(const void *left, const void *right)
{
    uint64_t first = ((const struct scan_block *)left)->address;
    uint64_t second = ((const struct scan_block *)right)->address;

    return (first > second) - (first < second);
}

// Only what is sure: to leave out a root would make false leaks. Nothing records a call of sbrk(),
// so of the break's memory the allocator is given what lies among its blocks.
static void find_listed_memory(struct frozen_heap *heap, const struct space *space,
                               const struct scan *scan, const range_list *glibcs)
{
    struct range in_break = {UINT64_MAX, 0};

    array_for_each (mapping, &scan->mappings)
        if (mapping->is_allocators)
            *array_push(&heap->listed) = mapping->range;
    ranges_tidy(&heap->listed);

    array_for_each (block, &scan->blocks) {
        struct range range = {block->address, block->address + block->size};
        if (ranges_hold(glibcs, range.start) || ranges_hold(&heap->listed, range.start))
            continue;

        const struct mapping *mapping = maps_find(space_mappings(space), range.start);
        if (mapping && strcmp(mapping->name, "[heap]") == 0)
            in_break = (struct range){MIN(in_break.start, range.start), range.end};
        else
            *array_push(&heap->allocators) = range;
    }
    *array_push(&heap->listed) = in_break;
    ranges_tidy(&heap->listed);
    array_for_each (range, &heap->listed)
        *array_push(&heap->allocators) = *range;
}

// A large block may be one of glibc's that has been unmapped since.
bool frozen_heap_needs_list(const struct scan *scan)
{
    enum { MMAP_THRESHOLD = 128 << 10 };
    struct space *space;
    struct heaps heaps;
    struct error error;
    bool has_glibcs = space_open(&space, scan->facts.pid, &error) == 0 &&
                      space_is_readable(space) && heaps_find(&heaps, space, NULL);
    bool has_others = !has_glibcs;

    array_for_each (mapping, &scan->mappings)
        has_others = has_others || mapping->is_allocators;
    array_for_each (block, &scan->blocks)
        has_others = has_others || (block->size < MMAP_THRESHOLD - CHUNK_HEADER &&
                                    !heaps_may_hold(&heaps, block->address));
    if (has_glibcs)
        heaps_free(&heaps);
    space_close(space);
    return has_others;
}

// Starts again, with listed blocks that the walk cannot find. It sorts them.
static void rebuild(struct frozen_heap *heap, struct space *space, const struct scan *scan,
                    struct scan_block *blocks, size_t count)
{
    frozen_heap_free(heap);
    qsort(blocks, count, sizeof *blocks, compare_blocks);
    range_list glibcs = build((struct builder){heap, blocks, blocks + count}, space, scan);
    array_free(&glibcs);
}

// A thread that was stopped inside malloc may have left a gap in the walk, with samples in it.
static void add_unwalked_samples(struct frozen_heap *heap, struct space *space,
                                 const struct scan *scan)
{
    ARRAY(struct scan_block) missed = {0};

    ranges_tidy(&heap->unwalked);
    array_for_each (block, &scan->blocks)
        if (ranges_hold(&heap->unwalked, block->address))
            *array_push(&missed) = *block;
    if (missed.count)
        rebuild(heap, space, scan, missed.items, missed.count);
    array_free(&missed);
}

void frozen_heap_find(struct frozen_heap *heap, struct space *space, struct scan *scan)
{
    *heap = (struct frozen_heap){0};
    range_list glibcs = build((struct builder){heap}, space, scan);

    array_for_each (block, &scan->blocks) {
        // One that lies as an mmapped chunk does may be glibc's, and in the middle of mremap().
        bool is_outside = !ranges_hold(&glibcs, block->address);
        block->is_foreign = is_outside && block->address % SMALLEST_PAGE != CHUNK_HEADER;
        heap->has_other_allocator |= is_outside;
    }
    if (heap->has_other_allocator && scan->facts.is_complete) {
        rebuild(heap, space, scan, scan->blocks.items, scan->blocks.count);
        find_listed_memory(heap, space, scan, &glibcs);
    } else {
        add_unwalked_samples(heap, space, scan);
    }

    array_for_each (range, &glibcs)
        *array_push(&heap->allocators) = *range;
    array_free(&glibcs);
    ranges_tidy(&heap->allocators);
    ranges_tidy(&heap->unwalked);
}

void frozen_heap_free(struct frozen_heap *heap)
{
    block_map_free(&heap->map);
    array_free(&heap->allocators);
    array_free(&heap->unwalked);
    array_free(&heap->listed);
}

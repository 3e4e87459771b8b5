#include "daemon/inspect/glibc/mapped_chunks.h"

#include <sys/param.h>

// After 2.42, a chunk's size leaves out the last 16 bytes of its mapping, and the lowest bit of its
// offset says whether it has huge pages.
enum { TRAILER = 16, HAS_HUGE_PAGES = 1 };
enum { LONGEST_FILLED_GAP = 4 << 20 };

// Whether a chunk lies `offset` bytes into a mapping that would start at `start`.
static bool read_chunk(const struct heaps *heaps, uint64_t start, uint64_t offset,
                       struct heap *heap)
{
    struct chunk_header header;

    if (!space_read(heaps->space, start + offset, &header, sizeof header) ||
        (header.previous_size & ~(uint64_t)HAS_HUGE_PAGES) != offset ||
        (header.head & CHUNK_FLAGS) != IS_MMAPPED)
        return false;

    uint64_t size = chunk_size(header.head), end = start + offset + size;
    uint64_t trailer = align_up(end, heaps->page_size) - end;
    if (size < SMALLEST_CHUNK || size >> 47 || (trailer && trailer != TRAILER))
        return false;
    *heap = (struct heap){{start, end + trailer}, start + offset, end + trailer / 2, HEAP_MAPPED};
    return true;
}

static bool is_filled(const struct heaps *heaps, uint64_t address)
{
    uint64_t word;

    return space_read(heaps->space, address, &word, sizeof word) && word &&
           word == (uint8_t)word * (UINT64_MAX / UINT8_MAX);
}

// memalign() writes a second header just below the aligned address. Only that one is kept up to
// date when realloc() resizes the mapping or moves it.
static void prefer_aligned_chunk(const struct heaps *heaps, struct heap *heap)
{
    uint64_t start = heap->range.start, end = heap->range.end, tried = start + CHUNK_HEADER;

    for (uint64_t alignment = SMALLEST_CHUNK; alignment < end - start; alignment *= 2) {
        uint64_t block = align_up(start + SMALLEST_CHUNK, alignment);
        if (block != tried && block < end &&
            read_chunk(heaps, start, block - CHUNK_HEADER - start, heap))
            return;
        tried = block;
    }

    // One that has moved is no longer aligned, but nothing between the headers was ever touched.
    // With M_PERTURB it was, and is all of one byte.
    uint64_t page = space_next_resident(heaps->space, start + heaps->page_size, end);
    for (; page < end; page += heaps->page_size) {
        uint64_t header = page + heaps->page_size - CHUNK_HEADER;
        if (read_chunk(heaps, start, header - start, heap) || page - start > LONGEST_FILLED_GAP ||
            !is_filled(heaps, header))
            return;
    }
}

static uint64_t next_place(const struct heaps *heaps, uint64_t at, uint64_t end, bool is_thorough)
{
    if (is_thorough)
        return space_next_resident(heaps->space, at + heaps->page_size, end);

    const struct mapping *mapping = maps_find(space_mappings(heaps->space), at);
    return mapping ? mapping->end : end;
}

void mapped_chunks_find(struct heaps *heaps, const range_list *unclaimed, uint64_t most_bytes,
                        bool is_thorough)
{
    array_for_each (range, unclaimed) {
        uint64_t at = align_up(range->start, heaps->page_size);
        while (at < range->end && most_bytes >= heaps->page_size) {
            struct heap heap;
            bool is_chunk = read_chunk(heaps, at, 0, &heap);
            if (is_chunk)
                prefer_aligned_chunk(heaps, &heap);
            if (!is_chunk || heap.range.end - at > MIN(range->end - at, most_bytes)) {
                at = next_place(heaps, at, range->end, is_thorough);
                continue;
            }
            *array_push(&heaps->list) = heap;
            most_bytes -= heap.range.end - at;
            at = heap.range.end;
        }
    }
}

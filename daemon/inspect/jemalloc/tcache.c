#include "daemon/inspect/jemalloc/tcache.h"

#include <sys/param.h>

enum {
    MOST_BLOCKS = 1 << 21,
    MOST_IN_BIN = 8192,
    MOST_BINS = 96,
    LARGEST_CACHED = 8 << 20,
    LARGEST_CACHE = 8192, // of the record, without the stacks
    RING_OFFSET = 65536,  // at most, within the arena's record
    FIRST_BLOCK_SIZE = 2 << 20,
};

// A cache's member of the ring.
struct descriptor {
    uint64_t next, previous;
    uint64_t bins;
    union {
        uint64_t arena_in_5_3;
        uint64_t large_bins; // before 5.3, when `bins` had only the small
    };
    uint64_t arena_before_5_3;
};

// A stack of blocks of one class, which grows down.
union bin {
    struct {
        uint64_t top, requests;
        uint16_t low_water, full, bottom; // the low bits of addresses
    } in_5_3;
    struct {
        uint32_t low_water, count;
        uint64_t requests, bottom;
    } before_5_3;
};

_Static_assert(sizeof(union bin) == 24, "a bin has three words");

struct search {
    struct reader *reader;
    const base_list *bases;
    struct build build;
    unsigned page_shift;
    cached_list *blocks;
    struct window window;
};

// Returns false for a bin that has never had a stack, as have none of those after it.
static bool read_bin(struct search *search, const union bin *bin, unsigned size_class)
{
    uint64_t top = bin->in_5_3.top;
    uint64_t count = (uint16_t)(bin->in_5_3.bottom - top) / WORD;

    if (search->build.version != VERSION_5_3) {
        count = bin->before_5_3.count;
        top = bin->before_5_3.bottom - count * WORD;
    }
    if (top == 0 || top % WORD || count > MOST_IN_BIN)
        return false;

    for (uint64_t i = 0; i < count && search->blocks->count < MOST_BLOCKS; i++) {
        uint64_t address = window_word(&search->window, search->reader, top + i * WORD);
        *array_push(search->blocks) = (struct cached_block){address, size_class};
    }
    return true;
}

static void read_bins(struct search *search, uint64_t address, unsigned first, unsigned end)
{
    union bin bins[MOST_BINS];

    reader_read(search->reader, address, bins, (end - first) * sizeof *bins);
    window_forget(&search->window);
    for (unsigned size_class = first; size_class < end; size_class++)
        if (!read_bin(search, &bins[size_class - first], size_class))
            return;
}

static unsigned classes_below(struct build build, uint64_t size)
{
    unsigned count = 0;

    while (count < MOST_BINS && build_class_size(build, count) < size)
        count++;
    return count;
}

static void read_cache(struct search *search, const struct descriptor *cache)
{
    unsigned small =
        classes_below(search->build, (uint64_t)PAGES_IN_LARGE_BLOCK << search->page_shift);
    unsigned all = classes_below(search->build, LARGEST_CACHED + 1);

    if (search->build.version == VERSION_5_3) {
        read_bins(search, cache->bins, 0, all);
    } else {
        read_bins(search, cache->bins, 0, small);
        read_bins(search, cache->large_bins, small, all);
    }
}

// A member names the arena that has the ring's head.
static bool read_member(struct search *search, uint64_t head, uint64_t address,
                        struct descriptor *cache)
{
    if (!reader_read(search->reader, address, cache, sizeof *cache))
        return false;

    uint64_t arena =
        search->build.version == VERSION_5_3 ? cache->arena_in_5_3 : cache->arena_before_5_3;
    return head - arena < RING_OFFSET;
}

// The links back must agree, so the first member is the only one that can come again.
static bool read_ring(struct search *search, uint64_t head, uint64_t first)
{
    struct descriptor cache;

    if (!read_member(search, head, first, &cache))
        return false;
    for (uint64_t at = first;;) {
        read_cache(search, &cache);

        uint64_t next = cache.next;
        if (next == first || !read_member(search, head, next, &cache) || cache.previous != at)
            return true;
        at = next;
    }
}

// The head follows that of a ring of the same caches, which points to the start of their records.
static void read_arena(struct search *search, const struct base_block *block)
{
    struct reader *reader = search->reader;
    struct window window = {0};
    uint64_t end = block->start + FIRST_BLOCK_SIZE;

    search->build = block->build;
    for (uint64_t at = block->start;
         (at = window_next(&window, reader, at, end - WORD)) < end - WORD; at += WORD) {
        uint64_t record = window_word(&window, reader, at);
        uint64_t member = window_word(&window, reader, at + WORD);
        if (member > record && member - record < LARGEST_CACHE && (record | member) % WORD == 0 &&
            maps_find(space_mappings(reader->space), member) && !bases_at(search->bases, member) &&
            read_ring(search, at + WORD, member))
            return;
    }
}

static int compare_blocks(const void *a, const void *b)
{
    uint64_t left = ((const struct cached_block *)a)->address;
    uint64_t right = ((const struct cached_block *)b)->address;

    return (left > right) - (left < right);
}

void tcaches_read(struct reader *reader, const base_list *bases, unsigned page_shift,
                  cached_list *blocks)
{
    struct search search = {reader, bases, .page_shift = page_shift, .blocks = blocks};

    array_for_each (block, bases)
        if (block->is_first)
            read_arena(&search, block);
    if (blocks->count)
        qsort(blocks->items, blocks->count, sizeof *blocks->items, compare_blocks);
}

#include "daemon/leaks/marker.h"

#include <string.h>
#include <sys/param.h>
#include <sys/ucontext.h>

#include "daemon/base/memory.h"
#include "daemon/leaks/shortcuts.h"

#ifdef __x86_64__
#define ADDRESS_MASK ((UINT64_C(1) << 47) - 1)

// A context that was saved has a pointer to a later field of its own.
#define SELF_POINTER offsetof(ucontext_t, uc_mcontext.fpregs)
#define SELF_DISTANCE (offsetof(ucontext_t, __fpregs_mem) - SELF_POINTER)
#define SAVED_STACK_DISTANCE (SELF_POINTER - offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]))
#else
#define ADDRESS_MASK ((UINT64_C(1) << 48) - 1)
#endif

enum { WORD = sizeof(uint64_t), PIECE_SIZE = 256 << 10 };

// To read a whole bucket costs about as much as to read so many of its blocks one by one.
enum { READS_PER_BUCKET = 4, BYTES_WORTH_A_READ = BUCKET_SIZE / READS_PER_BUCKET };

#define NO_CELL UINT32_MAX

struct marker {
    struct space *space;
    struct block_map *map;
    uint32_t near; // the bucket that was last found

    ARRAY(uint32_t) queue; // of buckets with pending cells
    ARRAY(uint32_t) work;  // the pending cells of the bucket that is open
    uint32_t open;         // or NO_CELL
    unsigned single_reads; // in it

    enum cell_state outcome; // of a pending cell
    uint32_t leader;         // the lost cell whose pointers are being followed
    ARRAY(uint64_t) saved_stacks;
    bool has_missed;

    int64_t waste;      // what reads have cost beyond the blocks that they were for, in bytes
    unsigned shortcuts; // how often they have been taken

    struct range window; // what `small_blocks` holds
    uint64_t small_blocks[2 * BUCKET_SIZE / WORD];
    uint64_t piece[PIECE_SIZE / WORD];
};

// Either a namer, or the root of the block that is being read.
struct source {
    const struct root_namer *namer;
    uint16_t root;
};

struct marker *marker_create(struct space *space, struct block_map *map)
{
    struct marker *marker = memory_untouched(1, sizeof *marker);

    marker->space = space;
    marker->map = map;
    marker->open = marker->leader = NO_CELL;
    marker->outcome = CELL_HELD;
    return marker;
}

void marker_destroy(struct marker *marker)
{
    array_free(&marker->queue);
    array_free(&marker->work);
    array_free(&marker->saved_stacks);
    free(marker);
}

static void make_pending(struct marker *marker, struct place place)
{
    struct bucket *bucket = &marker->map->buckets.items[place.bucket];

    marker->map->cells.items[place.cell].state = CELL_PENDING;
    if (place.bucket == marker->open) {
        *array_push(&marker->work) = place.cell;
    } else if (!bucket->is_queued) {
        bucket->is_queued = true;
        *array_push(&marker->queue) = place.bucket;
    }
}

static void follow(struct marker *marker, uint64_t pointer, uint64_t from, struct source source)
{
    struct place place = block_map_find(marker->map, pointer, marker->near);
    struct cell *cell = &marker->map->cells.items[place.cell];

    marker->near = place.bucket;
    if (cell->state == CELL_UNSEEN) {
        cell->root = source.namer ? source.namer->name(source.namer->context, from) : source.root;
        make_pending(marker, place);
    } else if (cell->state == CELL_LOST && place.cell != marker->leader) {
        cell->state = CELL_LOST_WITH_OWNER;
    }
}

static void scan_words(struct marker *marker, uint64_t address, const uint64_t *words, size_t count,
                       struct source source)
{
    const struct block_map bounds = {.low = marker->map->low, .end = marker->map->end};

    for (size_t i = 0; i < count; i++, address += WORD) {
        if (block_map_spans(&bounds, words[i] & ADDRESS_MASK))
            follow(marker, words[i] & ADDRESS_MASK, address, source);
#ifdef __x86_64__
        if (words[i] == address + SELF_DISTANCE)
            space_read(marker->space, address - SAVED_STACK_DISTANCE,
                       array_push(&marker->saved_stacks), WORD);
#endif
    }
}

static bool scan_range(struct marker *marker, struct range range, struct source source)
{
    uint64_t at = (range.start + WORD - 1) / WORD * WORD;
    bool is_whole = true;

    range.end = range.end / WORD * WORD;
    while ((at = space_next_resident(marker->space, at, range.end)) < range.end) {
        uint64_t size = space_next_absent(marker->space, at, MIN(range.end, at + PIECE_SIZE)) - at;
        is_whole &= space_read(marker->space, at, marker->piece, size);
        scan_words(marker, at, marker->piece, size / WORD, source);
        at += size;
    }
    return is_whole;
}

bool marker_add_range(struct marker *marker, struct range range, struct root_namer namer)
{
    return scan_range(marker, range, (struct source){&namer});
}

void marker_add_code(struct marker *marker, uint64_t address, const void *bytes, size_t size,
                     struct root_namer namer)
{
    for (size_t at = 0; at + WORD <= size; at++) {
        uint64_t word;
        memcpy(&word, (const char *)bytes + at, WORD);
        if (block_map_spans(marker->map, word))
            follow(marker, word, address + at, (struct source){&namer});
    }
}

void marker_add_words(struct marker *marker, uint64_t address, const uint64_t *words, size_t count,
                      struct root_namer namer)
{
    scan_words(marker, address, words, count, (struct source){&namer});
}

// Blocks that were allocated together point to each other, so a read next to the last goes further.
// Returns false if a page of the window is absent or cannot be read.
static bool load_window(struct marker *marker, struct range block)
{
    bool is_next = block.start - marker->window.start + BUCKET_SIZE / 8 <
                   marker->window.end - marker->window.start + BUCKET_SIZE / 4;

    marker->window = block;
    if (is_next || ++marker->single_reads + marker->work.count >= READS_PER_BUCKET)
        marker->window = block_map_small_blocks(marker->map, marker->open);
    marker->waste += MAX(BYTES_WORTH_A_READ, (int64_t)(marker->window.end - marker->window.start));
    return space_read(marker->space, marker->window.start, marker->small_blocks,
                      marker->window.end - marker->window.start);
}

static void scan_cell(struct marker *marker, uint32_t index)
{
    struct range block = block_map_range(marker->map, (struct place){marker->open, index});
    struct source source = {.root = marker->map->cells.items[index].root};
    bool is_loaded = block.start >= marker->window.start && block.end <= marker->window.end;

    if (is_loaded || (block.end - block.start <= BUCKET_SIZE && load_window(marker, block))) {
        marker->waste -= (int64_t)(block.end - block.start);
        scan_words(marker, block.start,
                   &marker->small_blocks[(block.start - marker->window.start) / WORD],
                   (block.end - block.start) / WORD, source);
        return;
    }
    marker->window.end = marker->window.start;
    marker->has_missed |= !scan_range(marker, block, source) && marker->outcome == CELL_HELD;
}

static void finish_bucket(struct marker *marker)
{
    while (marker->work.count) {
        uint32_t index = marker->work.items[--marker->work.count];
        marker->map->cells.items[index].state = marker->outcome;
        scan_cell(marker, index);
    }
    marker->open = NO_CELL;
    marker->single_reads = 0;
}

// They cost about a pass over the heap, and are put off for longer each time.
static void consider_shortcuts(struct marker *marker)
{
    enum { LEAST_BUCKETS = 64 };
    struct block_map *map = marker->map;
    uint64_t heap_size = (map->buckets.count + LEAST_BUCKETS) * BUCKET_SIZE;

    marker->waste = MAX(marker->waste, 0);
    if ((uint64_t)marker->waste >> marker->shortcuts / 2 < heap_size || !marker->queue.count)
        return;
    shortcuts_take(marker->space, map, marker->shortcuts++ % 2);
    marker->waste = 0;
    for (uint32_t bucket = 0, index = 0; index < map->cells.count; index++) {
        bucket += index == map->buckets.items[bucket + 1].first;
        if (map->cells.items[index].state == CELL_PENDING)
            make_pending(marker, (struct place){bucket, index});
    }
}

// First come, first served: a bucket that waits gathers more pending cells.
void marker_spread(struct marker *marker)
{
    while (marker->queue.count) {
        __typeof__(marker->queue) wave = marker->queue;
        marker->queue = (__typeof__(wave)){0};
        array_for_each (number, &wave) {
            struct bucket *bucket = &marker->map->buckets.items[*number];
            bucket->is_queued = false;
            marker->open = *number;
            for (uint32_t index = bucket[0].first; index < bucket[1].first; index++)
                if (marker->map->cells.items[index].state == CELL_PENDING)
                    *array_push(&marker->work) = index;
            finish_bucket(marker);
        }
        array_free(&wave);
        consider_shortcuts(marker);
    }
}

uint64_t marker_take_saved_stack(struct marker *marker)
{
    uint64_t pointer = 0;

    while (!pointer && marker->saved_stacks.count)
        pointer = marker->saved_stacks.items[--marker->saved_stacks.count];
    return pointer;
}

void marker_sort_the_lost(struct marker *marker)
{
    const struct bucket *buckets = marker->map->buckets.items;

    marker->outcome = CELL_LOST_WITH_OWNER;
    for (uint32_t bucket = 0, index = 0; index < marker->map->cells.count; index++) {
        bucket += index == buckets[bucket + 1].first;
        if (marker->map->cells.items[index].state != CELL_UNSEEN)
            continue;
        marker->map->cells.items[index].state = CELL_LOST;
        marker->leader = index;
        marker->open = bucket;
        scan_cell(marker, index);
        finish_bucket(marker);
        marker_spread(marker);
    }
}

bool marker_has_read_all(const struct marker *marker)
{
    return !marker->has_missed;
}

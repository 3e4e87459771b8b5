// Every live block of a process, by address, in four bytes each.
//
// Addresses are cut into cells, each of which lasts until the next. A cell is a block, or a gap.
// Those that start within the same 16 KiB make a bucket, and store only their offsets in it.
#pragma once

#include <sys/param.h>

#include "daemon/inspect/space.h"

enum { BUCKET_SIZE = 16384, CELL_GRANULE = 8, LAST_OFFSET = BUCKET_SIZE / CELL_GRANULE - 1 };

enum cell_state {
    CELL_GAP,
    CELL_UNSEEN,
    CELL_PENDING, // a pointer to it has been seen, and it has yet to be read
    CELL_HELD,
    CELL_LOST,
    CELL_LOST_WITH_OWNER,
    CELL_TRIED, // only within shortcuts_take()
};

struct cell {
    uint16_t offset : 11; // in granules
    uint16_t state : 3;
    uint16_t rank : 2; // for shortcuts_take()
    uint16_t root;
};

struct bucket {
    uint64_t start;
    uint32_t first; // cell
    bool is_queued; // for the marker
};

struct block_map {
    ARRAY(struct cell) cells;     // the last is a gap
    ARRAY(struct bucket) buckets; // once it is finished, the last has no cells
    uint64_t low, end;            // of the blocks
    uint64_t last_start;
};

struct place {
    uint32_t bucket, cell;
};

// They must come in order. One that starts before the last has ended cuts that one short.
void block_map_add(struct block_map *map, uint64_t start, uint64_t end);
void block_map_finish(struct block_map *map);
void block_map_free(struct block_map *map);

uint32_t block_map_find_bucket(const struct block_map *map, uint64_t address);

// From a bucket's first cell to the end of its last, or to the start of that if it is larger than a
// bucket.
struct range block_map_small_blocks(const struct block_map *map, uint32_t bucket);

static inline bool block_map_spans(const struct block_map *map, uint64_t address)
{
    return address - map->low < map->end - map->low;
}

// The cell of an address that the map spans. It is quickest in a heap with no holes, given any of
// that heap's buckets as `near`.
static inline struct place block_map_find(const struct block_map *map, uint64_t address,
                                          uint32_t near)
{
    const struct bucket *buckets = map->buckets.items;
    const struct cell *cells = map->cells.items;
    uint64_t bucket = near + (address / BUCKET_SIZE - buckets[near].start / BUCKET_SIZE);

    if (bucket >= map->buckets.count || address - buckets[bucket].start >= BUCKET_SIZE)
        bucket = block_map_find_bucket(map, address);

    uint64_t offset = (address - buckets[bucket].start) / CELL_GRANULE;
    uint32_t cell = buckets[bucket].first, count = buckets[bucket + 1].first - cell;

    // Among blocks of one size it is one of two, and a search would miss the cache several times.
    uint32_t guess = cell + (uint32_t)(MIN(offset, LAST_OFFSET) * count / (LAST_OFFSET + 1));
    guess -= guess > cell && cells[guess].offset > offset;
    if (guess + 1 < cell + count && cells[guess].offset <= offset &&
        cells[guess + 1].offset > offset)
        return (struct place){(uint32_t)bucket, guess};

    if (cells[cell].offset > offset)
        return (struct place){(uint32_t)bucket - 1, cell - 1};
    for (; count > 1; count -= count / 2)
        cell += cells[cell + count / 2].offset <= offset ? count / 2 : 0;
    return (struct place){(uint32_t)bucket, cell};
}

// For any cell but the last.
static inline struct range block_map_range(const struct block_map *map, struct place place)
{
    const struct bucket *bucket = &map->buckets.items[place.bucket];
    const struct cell *cell = &map->cells.items[place.cell];

    return (struct range){bucket->start + (uint64_t)cell[0].offset * CELL_GRANULE,
                          bucket[place.cell + 1 == bucket[1].first].start +
                              (uint64_t)cell[1].offset * CELL_GRANULE};
}

#include "daemon/leaks/block_map.h"

static void add_cell(struct block_map *map, uint64_t start, enum cell_state state)
{
    uint64_t bucket = start / BUCKET_SIZE * BUCKET_SIZE;

    if (!map->buckets.count || map->buckets.items[map->buckets.count - 1].start != bucket)
        *array_push(&map->buckets) = (struct bucket){bucket, (uint32_t)map->cells.count};
    *array_push(&map->cells) = (struct cell){(start - bucket) / CELL_GRANULE, state};
}

void block_map_add(struct block_map *map, uint64_t start, uint64_t end)
{
    start = start / CELL_GRANULE * CELL_GRANULE;
    end = (end + CELL_GRANULE - 1) / CELL_GRANULE * CELL_GRANULE;
    if (start <= map->last_start || end <= start)
        return;

    if (!map->cells.count)
        map->low = start;
    else if (map->end < start)
        add_cell(map, map->end, CELL_GAP);
    add_cell(map, start, CELL_UNSEEN);
    map->last_start = start;
    map->end = end;
}

void block_map_finish(struct block_map *map)
{
    add_cell(map, map->end, CELL_GAP);
    *array_push(&map->buckets) = (struct bucket){UINT64_MAX / 2, (uint32_t)map->cells.count};
}

void block_map_free(struct block_map *map)
{
    array_free(&map->cells);
    array_free(&map->buckets);
    *map = (struct block_map){0};
}

// The last that starts at or before it.
uint32_t block_map_find_bucket(const struct block_map *map, uint64_t address)
{
    uint32_t bucket = 0;

    for (uint32_t count = (uint32_t)map->buckets.count; count > 1; count -= count / 2)
        bucket += map->buckets.items[bucket + count / 2].start <= address ? count / 2 : 0;
    return bucket;
}

struct range block_map_small_blocks(const struct block_map *map, uint32_t bucket)
{
    uint32_t first = map->buckets.items[bucket].first, end = map->buckets.items[bucket + 1].first;

    end -= end == map->cells.count; // the last cell of all has no end
    if (first == end)
        return (struct range){0};

    struct range last = block_map_range(map, (struct place){bucket, end - 1});
    return (struct range){block_map_range(map, (struct place){bucket, first}).start,
                          last.end - last.start <= BUCKET_SIZE ? last.end : last.start};
}

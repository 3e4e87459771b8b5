#include "daemon/leaks/shortcuts.h"

#include "daemon/base/memory.h"

enum { WORD = sizeof(uint64_t), BEST_RANK = 3 };

// An unseen cell has no root yet, so that field holds the low half of its owner's number.
struct pass {
    struct block_map *map;
    uint16_t *high_halves;
    bool prefers_last;
    uint32_t near;
};

static uint32_t owner_of(const struct pass *pass, uint32_t index)
{
    return (uint32_t)pass->high_halves[index] << 16 | pass->map->cells.items[index].root;
}

// The links of a list or a tree lead to blocks of one size, and only those are ranked.
static void note_pointers(struct pass *pass, uint32_t owner, const uint64_t *words, size_t count)
{
    struct block_map *map = pass->map;
    unsigned rank = BEST_RANK;

    for (size_t i = 0; i < count; i++) {
        uint64_t word = words[pass->prefers_last ? count - 1 - i : i];
        if (!block_map_spans(map, word))
            continue;

        struct place place = block_map_find(map, word, pass->near);
        struct range range = block_map_range(map, place);
        struct cell *cell = &map->cells.items[place.cell];
        unsigned given = range.end - range.start == count * WORD && rank > 1 ? rank-- : 1;
        pass->near = place.bucket;
        if (cell->state == CELL_UNSEEN && cell->rank < given && place.cell != owner) {
            cell->rank = given;
            cell->root = (uint16_t)owner;
            pass->high_halves[place.cell] = (uint16_t)(owner >> 16);
        }
    }
}

// Large blocks are left out, since a system call for each is no waste.
static void read_bucket(struct pass *pass, struct space *space, uint32_t bucket)
{
    const struct block_map *map = pass->map;
    uint64_t words[2 * BUCKET_SIZE / WORD], start = 0;
    struct range all = block_map_small_blocks(map, bucket);

    for (uint32_t index = map->buckets.items[bucket].first;
         index < map->buckets.items[bucket + 1].first; index++) {
        unsigned state = map->cells.items[index].state;
        if (state != CELL_UNSEEN && state != CELL_PENDING)
            continue;

        struct range block = block_map_range(map, (struct place){bucket, index});
        if (block.end > all.end)
            break;
        if (!start) {
            start = block.start;
            space_read(space, start, words, all.end - start);
        }
        note_pointers(pass, index, &words[(block.start - start) / WORD],
                      (block.end - block.start) / WORD);
    }
}

// A chain that ends anywhere but at a pending cell stays as tried, and so is walked only once.
static void follow_owners(const struct pass *pass, uint32_t first)
{
    struct cell *cells = pass->map->cells.items;
    uint32_t last = first;

    for (; cells[last].state == CELL_UNSEEN && cells[last].rank; last = owner_of(pass, last))
        cells[last].state = CELL_TRIED;
    if (cells[last].state != CELL_PENDING)
        return;
    for (uint32_t index = first, next; index != last; index = next) {
        next = owner_of(pass, index);
        cells[index].state = CELL_PENDING;
        cells[index].root = cells[last].root;
    }
}

void shortcuts_take(struct space *space, struct block_map *map, bool prefers_last)
{
    struct pass pass = {map, memory_zeroed(map->cells.count, sizeof(uint16_t)), prefers_last};

    for (uint32_t bucket = 0; bucket + 1 < map->buckets.count; bucket++)
        read_bucket(&pass, space, bucket);
    for (uint32_t index = 0; index < map->cells.count; index++)
        follow_owners(&pass, index);
    array_for_each (cell, &map->cells) {
        cell->rank = 0;
        if (cell->state == CELL_TRIED)
            cell->state = CELL_UNSEEN;
    }
    free(pass.high_halves);
}

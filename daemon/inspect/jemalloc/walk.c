// Adds up jemalloc's resident bytes. Its base blocks lead to the leaves of its radix tree, and
// those to a record of each extent. No block's own bytes are read.
#include "daemon/inspect/walk.h"

#include <sys/param.h>

#include "daemon/inspect/jemalloc/forest.h"
#include "daemon/inspect/jemalloc/tcache.h"

enum {
    MOST_RANGES = 1 << 20,

    // With more than one extent in this many unsettled, the records are not what we take them for.
    EXTENTS_FOR_A_DOUBT = 4,
};

// What a probe is to be given.
struct find {
    struct probe *probe;
    uint64_t footprint;
    float pinned;
};

// Extents come in order, so each list is gone through once.
struct tally {
    const struct walk_request *request;
    struct heap_walk walk;
    uint64_t end; // of what has been counted

    ARRAY(struct find) finds;

    const base_list *bases;
    range_list foreign; // which is never counted
    cached_list cached;
    size_t next_base, next_foreign, next_cached, next_probe;

    bool has_arena[MOST_ARENAS];
};

static uint64_t resident(const struct tally *tally, uint64_t start, uint64_t end)
{
    return space_resident(tally->request->space, start, end);
}

static int compare_ranges(const void *a, const void *b)
{
    uint64_t left = ((const struct range *)a)->start;
    uint64_t right = ((const struct range *)b)->start;

    return (left > right) - (left < right);
}

// It starts no earlier than the list's last.
static void append_range(range_list *ranges, struct range range)
{
    struct range *last = ranges->count ? &ranges->items[ranges->count - 1] : NULL;

    if (last && range.start <= last->end)
        last->end = MAX(last->end, range.end);
    else
        *array_push(ranges) = range;
}

static void sort_and_merge(range_list *ranges)
{
    range_list merged = {0};

    if (ranges->count)
        qsort(ranges->items, ranges->count, sizeof *ranges->items, compare_ranges);
    array_for_each (range, ranges)
        append_range(&merged, *range);
    array_free(ranges);
    *ranges = merged;
}

// The first foreign range that ends after an address, or an empty one beyond all others.
static struct range next_foreign(struct tally *tally, uint64_t address)
{
    for (; tally->next_foreign < tally->foreign.count; tally->next_foreign++)
        if (tally->foreign.items[tally->next_foreign].end > address)
            return tally->foreign.items[tally->next_foreign];
    return (struct range){UINT64_MAX, UINT64_MAX};
}

// Takes what is neither foreign nor counted yet, and returns its resident bytes.
static uint64_t claim(struct tally *tally, uint64_t start, uint64_t end)
{
    uint64_t bytes = 0;

    for (uint64_t at = MAX(start, tally->end); at < end;) {
        struct range foreign = next_foreign(tally, at);
        struct range piece = {at, MIN(foreign.start, end)};
        if (piece.start < piece.end) {
            append_range(&tally->walk.ranges, piece);
            bytes += resident(tally, piece.start, piece.end);
        }
        at = foreign.end;
    }
    tally->end = MAX(tally->end, end);
    return bytes;
}

static bool can_claim_whole(struct tally *tally, uint64_t start, uint64_t end)
{
    return start >= tally->end && next_foreign(tally, start).start >= end;
}

// Each gives the next that lies in the extent, or NULL.
static struct probe *next_probe(struct tally *tally, const struct extent *extent)
{
    while (tally->next_probe < tally->request->probe_count) {
        struct probe *probe = &tally->request->probes[tally->next_probe];
        if (probe->address >= extent->end)
            break;
        tally->next_probe++;
        if (probe->address >= extent->start)
            return probe;
    }
    return NULL;
}

static const struct cached_block *next_cached(struct tally *tally, const struct extent *extent)
{
    while (tally->next_cached < tally->cached.count) {
        const struct cached_block *block = &tally->cached.items[tally->next_cached];
        if (block->address >= extent->end)
            break;
        tally->next_cached++;
        if (block->address >= extent->start && block->size_class == extent->size_class)
            return block;
    }
    return NULL;
}

static void count_large(struct tally *tally, const struct extent *extent)
{
    uint64_t bytes = claim(tally, extent->start, extent->end);

    for (const struct cached_block *block; (block = next_cached(tally, extent));) {
        if (block->address == extent->block) {
            tally->walk.cached += bytes;
            return;
        }
    }

    tally->walk.used += bytes;
    for (struct probe *probe; (probe = next_probe(tally, extent));)
        if (probe->address == extent->block && probe->size <= extent->end - extent->block)
            *array_push(&tally->finds) = (struct find){probe, bytes, 0};
}

static bool starts_used_slot(const struct extent *slab, uint64_t address)
{
    uint64_t offset = address - slab->start;
    uint64_t slot = offset / slab->slot_size;

    return offset % slab->slot_size == 0 && slot < slab->slot_count && !slab_is_free(slab, slot);
}

// Marks the cached slots as free, and returns their resident bytes.
static uint64_t free_cached_slots(struct tally *tally, struct extent *slab)
{
    uint64_t bytes = 0;

    for (const struct cached_block *block; (block = next_cached(tally, slab));) {
        uint64_t address = block->address;
        if (starts_used_slot(slab, address)) {
            slab_set_free(slab, (address - slab->start) / slab->slot_size);
            bytes += resident(tally, address, address + slab->slot_size);
        }
    }
    return bytes;
}

static uint64_t used_bytes_below(const struct extent *slab, uint64_t address)
{
    uint64_t offset = MIN(address - slab->start, slab->slot_count * slab->slot_size);
    uint64_t slot = offset / slab->slot_size;
    uint64_t part = offset % slab->slot_size;

    return slab_used_below(slab, slot) * slab->slot_size +
           (part && !slab_is_free(slab, slot) ? part : 0);
}

static uint64_t resident_in_used_slots(const struct tally *tally, const struct extent *slab)
{
    const struct space *space = tally->request->space;
    uint64_t bytes = 0;

    for (uint64_t at = slab->start; (at = space_next_resident(space, at, slab->end)) < slab->end;) {
        uint64_t end = space_next_absent(space, at, slab->end);
        bytes += used_bytes_below(slab, end) - used_bytes_below(slab, at);
        at = end;
    }
    return bytes;
}

static void count_slab(struct tally *tally, struct extent *slab)
{
    uint64_t bytes = claim(tally, slab->start, slab->end);
    uint64_t cached = free_cached_slots(tally, slab);
    uint64_t used = resident_in_used_slots(tally, slab);
    uint64_t spare = bytes - cached - used;
    uint64_t live_slots = slab_used_below(slab, slab->slot_count);

    tally->walk.used += used;
    tally->walk.cached += cached;
    if (live_slots)
        tally->walk.pinned += spare;
    else
        tally->walk.unpinned += spare;

    for (struct probe *probe; (probe = next_probe(tally, slab));) {
        if (probe->size > slab->slot_size || !starts_used_slot(slab, probe->address))
            continue;
        uint64_t footprint = resident(tally, probe->address, probe->address + slab->slot_size);
        *array_push(&tally->finds) =
            (struct find){probe, footprint, (float)spare / (float)live_slots};
    }
}

static void count_by_kind(struct tally *tally, struct extent *extent)
{
    struct heap_walk *walk = &tally->walk;

    if (extent->kind == EXTENT_DECAYING || extent->kind == EXTENT_RETAINED) {
        uint64_t bytes = claim(tally, extent->start, extent->end);
        walk->unpinned += bytes;
        walk->releasable += extent->kind == EXTENT_DECAYING ? bytes : 0;
    } else if (extent->kind == EXTENT_UNSETTLED ||
               !can_claim_whole(tally, extent->start, extent->end)) {
        walk->unwalked += claim(tally, extent->start, extent->end);
    } else if (extent->kind == EXTENT_SLAB) {
        count_slab(tally, extent);
    } else {
        count_large(tally, extent);
    }
}

static uint64_t freed(const struct heap_walk *walk)
{
    return walk->pinned + walk->unpinned + walk->cached;
}

static void count_extent(struct tally *tally, struct extent *extent)
{
    uint64_t freed_before = freed(&tally->walk);

    count_by_kind(tally, extent);
    if (extent->kind == EXTENT_UNSETTLED)
        return;
    if (extent->arena > 0)
        tally->walk.freed_in_other_arenas += freed(&tally->walk) - freed_before;
    tally->walk.arenas += !tally->has_arena[extent->arena];
    tally->has_arena[extent->arena] = true;
}

// Pages whose extents were missed. A gap that leaves its mapping may be someone else's.
static void count_gap(struct tally *tally, uint64_t end)
{
    const struct mapping *mapping = maps_find(space_mappings(tally->request->space), end);

    if (mapping && mapping->start < tally->end && can_claim_whole(tally, tally->end, end))
        tally->walk.unwalked += claim(tally, tally->end, end);
}

static void count_bases_below(struct tally *tally, uint64_t address)
{
    for (; tally->next_base < tally->bases->count; tally->next_base++) {
        const struct base_block *block = &tally->bases->items[tally->next_base];
        if (block->start >= address)
            break;
        tally->walk.metadata += claim(tally, block->start, block->end);
    }
}

static bool count_extents(struct tally *tally, struct forest *forest)
{
    uint64_t extents = 0;
    uint64_t doubts = 0;
    bool follows_change;

    for (struct extent *extent; (extent = forest_next(forest, &follows_change)); extents++) {
        if (extent->is_of_hpa || tally->walk.ranges.count > MOST_RANGES)
            return false;
        doubts += follows_change || extent->kind == EXTENT_UNSETTLED;
        count_bases_below(tally, extent->start);
        if (follows_change)
            count_gap(tally, extent->start);
        count_extent(tally, extent);
    }
    return doubts * EXTENTS_FOR_A_DOUBT < extents;
}

static void list_foreign(struct tally *tally)
{
    array_for_each (range, tally->request->taken)
        *array_push(&tally->foreign) = *range;
    array_for_each (mapping, space_mappings(tally->request->space))
        if (!is_anonymous(mapping))
            *array_push(&tally->foreign) = (struct range){mapping->start, mapping->end};
    sort_and_merge(&tally->foreign);
}

static void set_found(const struct find *find)
{
    find->probe->is_found = true;
    find->probe->footprint = find->footprint;
    find->probe->pinned = find->pinned;
}

// A walk that fails must leave the caller's probes as they were.
static bool count_all(const struct walk_request *request, struct reader *reader,
                      const base_list *bases, const leaf_list *leaves, struct heap_walk *walk)
{
    struct tally tally = {.request = request, .bases = bases};

    list_foreign(&tally);
    tcaches_read(reader, bases, leaves->items[0].shape.page_shift, &tally.cached);

    struct forest *forest = forest_open(reader, bases, leaves);
    bool is_sound = forest && count_extents(&tally, forest) && !reader_is_spent(reader);
    if (is_sound) {
        count_bases_below(&tally, UINT64_MAX);
        array_for_each (find, &tally.finds)
            set_found(find);
        *walk = tally.walk;
    } else {
        array_free(&tally.walk.ranges);
    }

    forest_close(forest);
    array_free(&tally.finds);
    array_free(&tally.cached);
    array_free(&tally.foreign);
    return is_sound;
}

bool jemalloc_walk(const struct walk_request *request, struct heap_walk *walk)
{
    struct reader reader = reader_new(request->space);
    base_list bases = {0};
    leaf_list leaves = {0};

    bases_find(&reader, &bases);
    if (bases.count)
        leaves_find(&reader, &bases, &leaves);
    bool is_walked = leaves.count && count_all(request, &reader, &bases, &leaves, walk);

    array_free(&leaves);
    array_free(&bases);
    return is_walked;
}

// An input is a series of changes to the words of sound heaps, which both walks then go through.
// Random bytes alone would hardly ever be taken for a heap.
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "test/fuzz/fuzz.h"
#include "test/fuzz/heap_image.h"

// The first byte has these, and the image's variant.
enum { WITH_VISITOR = 8, WITH_TAKEN = 16 };

struct change {
    uint8_t kind;
    int8_t words_away; // from the one that it picks, in sixteenths
    uint16_t word;
    uint16_t other;
    int16_t value;
};

enum { SET, FLIP, ADD, SHIFTED, POINT, LINK, COPY, DROP_PAGE, CHANGE_KINDS };

static void apply(const struct heap_image *image, const struct change *change)
{
    uint64_t at = image->words.items[change->word % image->words.count] +
                  (uint64_t)(change->words_away / 16 * 8);
    uint64_t other = image->words.items[change->other % image->words.count];
    uint64_t old = heap_image_get(image, at), value = (uint64_t)change->value;
    uint64_t values[] = {
        [SET] = value,
        [FLIP] = old ^ UINT64_C(1) << value % 64,
        [ADD] = old + value,
        [SHIFTED] = old + (value << change->other % 64),
        [POINT] = other + value,
        [LINK] = (other + value) ^ at >> 12,
        [COPY] = heap_image_get(image, other),
    };
    off_t page_size = getpagesize();

    if (change->kind % CHANGE_KINDS == DROP_PAGE)
        fallocate(image->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)at & -page_size,
                  page_size);
    else
        heap_image_set(image, at, values[change->kind % CHANGE_KINDS]);
}

static void check_visit(void *context, enum visited what, uint64_t address, uint64_t size)
{
    uint64_t *end = context;

    REQUIRE(size > 0 && address + size > address);
    REQUIRE(what == VISITED_ARENA ? *end == 0 : address >= *end);
    if (what != VISITED_ARENA)
        *end = address + size;
}

// Every resident byte of the ranges is counted once.
static void check_sums(const struct space *space, const struct heap_walk *walk)
{
    uint64_t freed = walk->pinned + walk->unpinned + walk->cached, resident = 0, end = 0;

    array_for_each (range, &walk->ranges) {
        REQUIRE(end <= range->start && range->start < range->end);
        resident += space_resident(space, range->start, range->end);
        end = range->end;
    }
    REQUIRE(walk->used <= resident && freed <= resident);
    REQUIRE(walk->used + freed + walk->metadata + walk->unwalked == resident);
    REQUIRE(walk->releasable <= freed && walk->freed_in_other_arenas <= freed);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    bool (*const walks[])(const struct walk_request *, struct heap_walk *) = {jemalloc_walk,
                                                                              glibc_walk};
    unsigned choices = size ? bytes[0] : 0;
    struct heap_image image = heap_image_build(choices);
    struct change change;

    for (size_t at = 1; at + sizeof change <= size; at += sizeof change) {
        memcpy(&change, bytes + at, sizeof change);
        apply(&image, &change);
    }

    uint64_t taken_start = image.words.items[size % image.words.count], visited_end = 0;
    range_list taken = {&(struct range){taken_start, taken_start + 5000}, !!(choices & WITH_TAKEN)};
    struct walk_visitor visitor = {check_visit, &visited_end};
    struct walk_request request = {space_open_image(image.file, image.mappings), &taken,
                                   image.probes.items, image.probes.count,
                                   choices & WITH_VISITOR ? &visitor : NULL};
    bool is_sound = size <= sizeof change && !taken.count;

    for (size_t i = 0; i < 2; i++) {
        struct heap_walk walk = {0};
        if (walks[i](&request, &walk))
            check_sums(request.space, &walk);
        REQUIRE(!is_sound || (walk.cached && walk.pinned && !walk.unwalked));
        array_free(&walk.ranges);
    }
    array_for_each (probe, &image.probes)
        REQUIRE(probe->is_found ? probe->pinned >= 0 : !is_sound);

    space_close(request.space);
    array_free(&image.words);
    array_free(&image.probes);
    return 0;
}

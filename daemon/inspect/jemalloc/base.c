#include "daemon/inspect/jemalloc/base.h"

#include <sys/param.h>

#include "daemon/base/memory.h"

enum { BLOCK_ALIGNMENT = 2 << 20, CLASSES_IN_DOUBLING = 4 };

struct header {
    uint64_t size, previous_block;
    uint64_t flags, unused; // an extent record, of the space that is left
};

static const struct build known_builds[] = {
    {VERSION_5_1_AND_5_2, 16, 232},
    {VERSION_5_1_AND_5_2, 8, 235},
    {VERSION_5_3, 16, 232},
    {VERSION_5_3, 8, 235},
};

uint64_t build_class_size(struct build build, unsigned size_class)
{
    // One class of 8 bytes comes before the multiples of a larger quantum.
    if (build.quantum > WORD && size_class-- == 0)
        return WORD;

    unsigned doubling = size_class / CLASSES_IN_DOUBLING;
    uint64_t steps = size_class % CLASSES_IN_DOUBLING + 1;
    if (doubling == 0)
        return steps * build.quantum;
    return ((CLASSES_IN_DOUBLING + steps) * build.quantum) << (doubling - 1);
}

// A header's extent has no arena and no size class, and is active, committed and zeroed.
static bool has_flags_of(const struct header *header, struct build build)
{
    uint64_t fixed = build.version == VERSION_5_3 ? 0xafff : 0xefff;

    return (uint32_t)header->flags == (fixed | build.class_count << build_class_shift(build));
}

static bool read_block(struct reader *reader, uint64_t start, struct base_block *block)
{
    struct header header;
    uint64_t end;

    if (!reader_read(reader, start, &header, sizeof header) || header.size % BLOCK_ALIGNMENT ||
        __builtin_add_overflow(start, header.size, &end) || header.unused <= start ||
        header.unused > end)
        return false;

    for (size_t i = 0; i < COUNT_OF(known_builds); i++) {
        if (has_flags_of(&header, known_builds[i])) {
            *block = (struct base_block){start, end, known_builds[i], !header.previous_block};
            return true;
        }
    }
    return false;
}

void bases_find(struct reader *reader, base_list *bases)
{
    uint64_t at = 0;

    array_for_each (mapping, space_mappings(reader->space)) {
        if (!is_anonymous(mapping))
            continue;

        at = MAX(at, mapping->start);
        while (at < mapping->end &&
               (at = space_next_resident(reader->space, at, mapping->end)) < mapping->end) {
            struct base_block block;
            if (at % BLOCK_ALIGNMENT == 0 && read_block(reader, at, &block)) {
                *array_push(bases) = block;
                at = block.end;
            } else {
                at = MIN(at | (BLOCK_ALIGNMENT - 1), mapping->end - 1) + 1;
            }
        }
    }
}

static int compare_with_block(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct base_block *block = item;

    return (address >= block->end) - (address < block->start);
}

const struct base_block *bases_at(const base_list *bases, uint64_t address)
{
    return bsearch(&address, bases->items, bases->count, sizeof *bases->items, compare_with_block);
}

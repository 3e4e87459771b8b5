#include "daemon/inspect/jemalloc/extent.h"

#include <string.h>
#include <sys/param.h>

// The words of a record.
enum { FLAGS, ADDRESS, SIZE, BITMAP = 8 };

enum { SLAB_BIT = 12, HPA_BIT = 14, CLASS_BITS = 8, SMALLEST_SLOT_SHIFT = 3 };
enum { STATE_ACTIVE, STATE_DIRTY, STATE_MUZZY, STATE_RETAINED };
enum { NEAR = 1024 };

static uint64_t field(uint64_t flags, unsigned shift, unsigned width)
{
    return flags >> shift & ((UINT64_C(1) << width) - 1);
}

static uint64_t most_slots(const struct extent_reader *records)
{
    return UINT64_C(1) << (records->page_shift - SMALLEST_SLOT_SHIFT);
}

static const uint64_t *fetch(struct extent_reader *records, uint64_t record)
{
    uint64_t size = (BITMAP + most_slots(records) / 64) * WORD;
    bool is_near = record - records->last_record <= NEAR;

    records->last_record = record;
    if (record < records->held.start || record + size > records->held.end) {
        if (is_near)
            size = sizeof records->words;
        reader_read(records->reader, record, records->words, size);
        records->held = (struct range){record, record + size};
    }
    return &records->words[(record - records->held.start) / WORD];
}

void extent_reader_forget(struct extent_reader *records)
{
    records->held = (struct range){0};
    records->last_record = 0;
}

uint64_t slab_used_below(const struct extent *slab, uint64_t slot)
{
    uint64_t used = slot;

    for (uint64_t first = 0; first < slot; first += 64) {
        uint64_t bits = slab->free_slots[first / 64];
        used -=
            (uint64_t)__builtin_popcountll(slot - first < 64 ? field(bits, 0, slot % 64) : bits);
    }
    return used;
}

// The record has both a bitmap and a count of the free slots. They agree only if the slab is at
// rest, and has the slots that we take it to have.
static bool decode_slab(const struct extent_reader *records, const uint64_t *words,
                        struct extent *slab)
{
    uint64_t free_count = field(words[FLAGS], build_class_shift(records->build) + CLASS_BITS,
                                records->page_shift - SMALLEST_SLOT_SHIFT + 1);

    slab->slot_size = build_class_size(records->build, slab->size_class);
    slab->slot_count = (slab->end - slab->start) / slab->slot_size;
    if (slab->block != slab->start ||
        slab->slot_size >> records->page_shift >= PAGES_IN_LARGE_BLOCK || slab->slot_count == 0 ||
        slab->slot_count > most_slots(records))
        return false;

    memcpy(slab->free_slots, &words[BITMAP], howmany(slab->slot_count, 64) * WORD);
    return slab_used_below(slab, slab->slot_count) + free_count == slab->slot_count;
}

static enum extent_kind decode_kind(const struct extent_reader *records, const uint64_t *words,
                                    struct extent *extent)
{
    unsigned state_bits = records->build.version == VERSION_5_3 ? 3 : 2;
    uint64_t state =
        field(words[FLAGS], build_class_shift(records->build) - state_bits, state_bits);

    if (state == STATE_DIRTY || state == STATE_MUZZY)
        return EXTENT_DECAYING;
    if (state == STATE_RETAINED)
        return EXTENT_RETAINED;
    if (state != STATE_ACTIVE || extent->size_class >= records->build.class_count)
        return EXTENT_UNSETTLED;
    if (!field(words[FLAGS], SLAB_BIT, 1))
        return EXTENT_LARGE;
    return decode_slab(records, words, extent) ? EXTENT_SLAB : EXTENT_UNSETTLED;
}

bool extent_read(struct extent_reader *records, uint64_t record, struct extent *extent)
{
    const uint64_t *words = fetch(records, record);
    uint64_t page_mask = UINT64_MAX << records->page_shift;

    extent->block = words[ADDRESS];
    extent->start = words[ADDRESS] & page_mask;
    extent->end = extent->start + (words[SIZE] & page_mask);
    if (extent->start == 0 || extent->end <= extent->start)
        return false;

    extent->arena = words[FLAGS] % MOST_ARENAS;
    extent->size_class =
        (unsigned)field(words[FLAGS], build_class_shift(records->build), CLASS_BITS);
    extent->is_of_hpa = records->build.version == VERSION_5_3 && field(words[FLAGS], HPA_BIT, 1);
    extent->kind = decode_kind(records, words, extent);
    return true;
}

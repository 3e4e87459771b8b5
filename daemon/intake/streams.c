#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/intake/state.h"

enum { FIRST_FRAMES = 64 };

struct stream *intake_stream(struct intake *intake, uint32_t shard)
{
    while (intake->streams.count <= shard) {
        struct stream *added = array_push(&intake->streams);
        added->slots_seen = intake->claim.parent ? intake->claim.slots : 0;
        added->last =
            (struct last_stack){memory_zeroed(FIRST_FRAMES, sizeof(uint32_t)), 0, FIRST_FRAMES};
    }
    return &intake->streams.items[shard];
}

void intake_free_streams(struct intake *intake)
{
    array_for_each (stream, &intake->streams) {
        array_free(&stream->pages);
        free(stream->last.frames);
    }
    array_free(&intake->streams);
}

uint32_t intake_make_place(struct intake *intake, uint32_t slot)
{
    struct stream *stream = intake->stream;
    size_t page = slot / SLOTS_PER_PAGE;

    if (slot >= stream->slots_seen) {
        if (slot - stream->slots_seen > MOST_SKIPPED_SLOTS || slot >= MAX_SLOTS)
            return NO_PLACE;
        stream->slots_seen = slot + 1;
    }
    if (page >= stream->pages.count) {
        intake->other_memory += (page + 1 - stream->pages.count) * sizeof *stream->pages.items;
        array_extend(&stream->pages, page + 1 - stream->pages.count);
    }
    if (!stream->pages.items[page] && intake->blocks.count < MAX_SLOTS) {
        stream->pages.items[page] = (uint32_t)intake->blocks.count + 1;
        array_extend(&intake->blocks, SLOTS_PER_PAGE);
    }
    return intake_place_of(intake, slot);
}

static __attribute__((noinline)) void make_room(struct last_stack *last, uint32_t depth)
{
    struct last_stack larger = {memory_zeroed(2 * (size_t)depth, sizeof(uint32_t)), last->depth,
                                2 * depth};

    memcpy((char *)last_stack_frames(&larger), last_stack_frames(last),
           last->depth * sizeof(uint32_t));
    free(last->frames);
    *last = larger;
}

bool intake_take_stack(struct last_stack *last, struct record_sample *sample, const char *bytes,
                       size_t size)
{
    size_t length = sample->depth * sizeof(uint32_t);
    uint32_t shared = 0;

    if (sample->header.flags & SAMPLE_CONTINUED) {
        if (sizeof *sample + length + sizeof shared > size || sample->header.flags & SAMPLE_SIZED)
            return false;
        memcpy(&shared, bytes + sizeof *sample + length, sizeof shared);
    }
    if (sizeof *sample + length > size || shared > last->depth ||
        sample->depth + shared > MAX_DEPTH)
        return false;

    sample->depth += shared;
    if (sample->depth > last->capacity)
        make_room(last, sample->depth);
    last->depth = sample->depth;
    memcpy((char *)last_stack_frames(last), bytes + sizeof *sample, length);
    return true;
}

// Only the merge needs it.
const char *intake_order(struct intake *intake, const char *bytes, size_t size)
{
    (void)intake, (void)bytes;
    return size == sizeof(struct record_order) ? NULL : "a record of order that makes no sense";
}

// With many stacks or blocks, a record waits for memory three times over: a sample for its place in
// the index, its alias and its site, and a free for its block and its site. Taking each of those
// steps for a batch of records at once lets the waits overlap.
#include <string.h>

#include "common/ring.h"
#include "daemon/intake/state.h"

enum { BATCH = 32, FEW_SITES = 1024, FEW_BLOCKS = 8192 };

struct batch {
    uint64_t hashes[BATCH]; // of samples
    uint32_t slots[BATCH];  // of frees
    size_t samples, frees;
    struct last_stack stack;
};

static void fetch_range(const void *start, const void *end)
{
    for (const char *line = (const char *)((uintptr_t)start & -CACHE_LINE);
         line < (const char *)end; line += CACHE_LINE)
        __builtin_prefetch(line);
}

// Most blocks are in the first few classes of size.
static void fetch_for_sample(const struct site *site)
{
    fetch_range(site, &site->sizes[4]);
}

static void fetch_for_free(const struct site *site)
{
    fetch_range(site, site->sizes);
    fetch_range(site->lifetimes, site + 1);
}

static void add_sample(const struct intake *intake, struct batch *batch, const char *bytes,
                       size_t size)
{
    struct record_sample sample;

    memcpy(&sample, bytes, sizeof sample);
    if (!intake_take_stack(&batch->stack, &sample, bytes, size))
        return;

    uint64_t hash = intake_hash_sample(intake, &sample, last_stack_frames(&batch->stack));
    table_prefetch(&intake->alias_index, hash);
    batch->hashes[batch->samples++] = hash;
}

static void add_free(const struct intake *intake, struct batch *batch, const char *bytes)
{
    struct record_free record;

    memcpy(&record, bytes, sizeof record);
    record.slot = intake_place_of(intake, record.slot);
    if (record.slot == NO_PLACE)
        return;
    __builtin_prefetch(&intake->blocks.items[record.slot]);
    __builtin_prefetch(&intake->blocks.items[record.slot].is_live);
    batch->slots[batch->frees++] = record.slot;
}

static size_t gather(const struct intake *intake, struct batch *batch, const char *bytes,
                     size_t size)
{
    struct record_header header;
    size_t at = 0;

    for (int count = 0; count < BATCH && size - at >= sizeof header; count++, at += header.size) {
        memcpy(&header, bytes + at, sizeof header);
        if (header.size > size - at)
            break;
        if (header.type == RECORD_SAMPLE && header.size >= sizeof(struct record_sample))
            add_sample(intake, batch, bytes + at, header.size);
        else if (header.type == RECORD_FREE && header.size >= sizeof(struct record_free))
            add_free(intake, batch, bytes + at);
    }
    return at;
}

size_t intake_prefetch(const struct intake *intake, const char *bytes, size_t size)
{
    const struct alias *aliases[BATCH];
    size_t alias_count = 0;
    struct batch batch;

    if (intake->sites.count < FEW_SITES && intake->blocks.count < FEW_BLOCKS)
        return size;

    uint32_t frames[MAX_DEPTH];
    const struct last_stack *last = &intake->stream->last;
    batch.stack = (struct last_stack){frames, last->depth, MAX_DEPTH};
    memcpy(frames + MAX_DEPTH - last->depth, last_stack_frames(last), last->depth * sizeof *frames);
    batch.samples = batch.frees = 0;
    size_t covered = gather(intake, &batch, bytes, size);
    for (size_t i = 0; i < batch.samples; i++) {
        struct table_match match = table_first(batch.hashes[i]);
        if (table_next(&intake->alias_index, &match))
            __builtin_prefetch(aliases[alias_count++] = &intake->aliases.items[match.index]);
    }
    for (size_t i = 0; i < batch.frees; i++)
        if (intake->blocks.items[batch.slots[i]].is_live)
            fetch_for_free(&intake->sites.items[intake->blocks.items[batch.slots[i]].site]);
    for (size_t i = 0; i < alias_count; i++)
        fetch_for_sample(&intake->sites.items[aliases[i]->site]);
    return covered;
}

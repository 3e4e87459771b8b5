#include <math.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/intake/state.h"

enum {
    MAX_STACKS = 1 << 26,
    CACHED_WEIGHTS = 1024,
    STACK_CUTS = SAMPLE_TOO_DEEP | SAMPLE_UNWIND_FAILED
};

static const struct tally *weight_as_given(const struct block *block, uint64_t interval)
{
    static _Thread_local struct tally weight;

    weight = tally_of_sized_sample(block->weight, block->size, interval);
    return &weight;
}

// Programs ask for few sizes, and a weight costs an exponential and several divisions.
static const struct tally *weight_of(const struct block *block, uint64_t heap_interval)
{
    static _Thread_local struct cached_weight {
        uint64_t size, kind;
        struct tally weight;
    } cache[CACHED_WEIGHTS];

    if (block->weight)
        return weight_as_given(block, heap_interval);

    uint64_t interval = heap_interval << block->widening;
    uint64_t kind = interval << 1 | block->is_weighted;
    struct cached_weight *entry =
        &cache[(block->size + block->size / 1021 + kind) % CACHED_WEIGHTS];

    if (entry->size != block->size || entry->kind != kind) {
        entry->size = block->size;
        entry->kind = kind;
        entry->weight = block->is_weighted ? tally_of_weighted_sample(block->size, interval)
                                           : tally_of_sample(block->size, interval);
    }
    return &entry->weight;
}

static int size_bucket(uint64_t size)
{
    int bucket = size <= 16 ? 0 : (64 - __builtin_clzll(size - 1) - 3) / 2;
    return bucket < SIZE_BUCKETS ? bucket : SIZE_BUCKETS - 1;
}

static int lifetime_bucket(uint64_t nanoseconds)
{
    int bucket = 0;

    for (uint64_t bound = 10000; nanoseconds >= bound && bucket < LIFETIME_BUCKETS - 1; bound *= 10)
        bucket++;
    return bucket;
}

// Call it before a site's totals change. If the heap has peaked since they last did, what is live
// now is the site's share of that peak. So a new peak itself costs nothing per site.
static struct site *open_site(struct intake *intake, uint32_t index)
{
    struct site *site = &intake->sites.items[index];

    if (site->peak_number != site->heap->figures.peak_number) {
        site->peak_number = site->heap->figures.peak_number;
        site->peak = site->live;
    }
    if (!site->has_changed) {
        site->has_changed = true;
        *array_push(&intake->changed_sites) = index;
    }
    return site;
}

static uint64_t hash_stack(uint64_t hash, const char *frames, size_t depth)
{
    uint64_t words[2];

    for (; depth >= 4; depth -= 4, frames += sizeof words) {
        memcpy(words, frames, sizeof words);
        hash = hash_fold(words[0] ^ 0xe7037ed1a0b428db, words[1] ^ hash);
    }
    for (; depth > 0; depth--, frames += sizeof(uint32_t)) {
        uint32_t frame;
        memcpy(&frame, frames, sizeof frame);
        hash = hash_fold(frame ^ 0xe7037ed1a0b428db, hash);
    }
    return hash_fold(hash, 0x9e3779b97f4a7c15) ^ hash;
}

int intake_copy_stack(struct intake *intake, const char *frames, size_t depth, uint64_t *identity)
{
    uint32_t *copy = array_extend(&intake->update.stacks, depth);
    int kept = 0;

    memcpy(copy, frames, depth * sizeof *copy);
    intake->update.stacks.count -= depth;
    for (size_t i = 0; i < depth; i++) {
        if (copy[i] == 0 || copy[i] >= intake->frame_identities.count)
            return -1;
        if (intake->frame_identities.items[copy[i]]) {
            *identity = hash_pair(*identity, intake->frame_identities.items[copy[i]]);
            copy[kept++] = copy[i];
        }
    }
    intake->update.stacks.count += (size_t)kept;
    return kept;
}

static uint32_t find_tagged_site(const struct intake *intake, uint64_t identity, uint32_t tag)
{
    table_for_each_match (match, &intake->site_index, hash_pair(identity, tag)) {
        const struct site *site = &intake->sites.items[match.index];
        if (site->identity == identity && site->tag == tag)
            return match.index;
    }
    return PROFILE_NONE;
}

static uint32_t push_site(struct intake *intake, uint64_t identity, struct intake_heap *heap,
                          const struct update_site *description)
{
    uint32_t index = (uint32_t)intake->sites.count;

    *array_push(&intake->update.sites) = *description;
    *array_push(&intake->sites) = (struct site){identity, description->tag, heap};
    table_add(&intake->site_index, hash_pair(identity, description->tag), index);
    return index;
}

static uint32_t add_site(struct intake *intake, const struct record_sample *sample,
                         const char *frames)
{
    uint8_t cut = sample->header.flags & SAMPLE_TOO_DEEP ? SAMPLE_TOO_DEEP
                                                         : sample->header.flags & STACK_CUTS;
    uint64_t identity = hash_pair(intake->thread_hash, (uint64_t)sample->heap << 8 | cut);

    int depth = intake_copy_stack(intake, frames, sample->depth, &identity);
    if (depth < 0)
        return PROFILE_NONE;
    uint32_t known = find_tagged_site(intake, identity, sample->tag);
    if (known != PROFILE_NONE) {
        intake->update.stacks.count -= (size_t)depth;
        return known;
    }

    struct update_site added = {sample->heap, sample->tag, PROFILE_NONE, cut, (uint16_t)depth};
    memcpy(added.thread, intake->thread, sizeof added.thread);
    return push_site(intake, identity, intake->heaps[sample->heap], &added);
}

uint64_t intake_hash_sample(const struct intake *intake, const struct record_sample *sample,
                            const char *frames)
{
    uint64_t kind = (uint64_t)sample->tag << 40 | (uint64_t)sample->heap << 24 |
                    (uint64_t)sample->depth << 8 | (sample->header.flags & STACK_CUTS);
    return hash_stack(hash_pair(intake->thread_hash, kind), frames, sample->depth);
}

static uint32_t find_site(struct intake *intake, const struct record_sample *sample,
                          const char *frames)
{
    uint64_t hash = intake_hash_sample(intake, sample, frames);

    table_for_each_match (match, &intake->alias_index, hash)
        if (intake->aliases.items[match.index].hash == hash)
            return intake->aliases.items[match.index].site;

    uint32_t site = add_site(intake, sample, frames);
    intake->other_memory += MEMORY_PER_ALIAS + sample->depth * sizeof(uint32_t);
    if (site != PROFILE_NONE) {
        table_add(&intake->alias_index, hash, (uint32_t)intake->aliases.count);
        *array_push(&intake->aliases) = (struct alias){hash, site};
    }
    return site;
}

// "above-1.50GiB": a name that can follow the @ of a file name with no quotes.
static char *threshold_name(double threshold)
{
    struct units_text size = units_bytes(fmin(threshold, 0x1p63));
    const char *unit = strchr(size.text, ' ') + 1;
    return memory_format("above-%g%s", strtod(size.text, NULL), unit);
}

static void raise_heap(struct intake *intake, struct intake_heap *heap, double bytes, uint64_t time)
{
    heap->live_bytes += bytes;
    if (heap->live_bytes <= heap->peak_bytes)
        return;

    heap->peak_bytes = heap->live_bytes;
    heap->figures.peak_number++;
    heap->figures.peak_time = intake->options.start_time + time;
    while (heap->snapshot_threshold > 0 && heap->live_bytes > heap->snapshot_threshold) {
        free(intake->snapshot_name);
        intake->snapshot_name = threshold_name(heap->snapshot_threshold);
        heap->snapshot_threshold *= 2;
    }
}

static bool is_live(const struct intake *intake, uint32_t slot)
{
    return slot < intake->blocks.count && intake->blocks.items[slot].is_live;
}

// Whether a new block may have this slot.
static bool prepare_slot(struct intake *intake, uint32_t slot)
{
    if (slot - intake->blocks.count <= MOST_SKIPPED_SLOTS && slot < MAX_SLOTS)
        array_extend(&intake->blocks, slot + 1 - intake->blocks.count);
    return slot < intake->blocks.count && !is_live(intake, slot);
}

const char *intake_sample(struct intake *intake, const char *bytes, size_t size)
{
    struct record_sample sample;

    memcpy(&sample, bytes, sizeof sample);
    size_t frames_end = sizeof sample + sample.depth * sizeof(uint32_t);
    bool is_sized = sample.header.flags & SAMPLE_SIZED;
    struct intake_heap *heap = sample.heap < HEAP_IDS ? intake->heaps[sample.heap] : NULL;
    if (!heap || !heap->figures.interval || sample.widening > MAX_WIDENING ||
        sample.depth > MAX_DEPTH || sample.tag > intake->tag_count ||
        frames_end + (is_sized ? sizeof(uint64_t) : 0) > size)
        return "a sample that makes no sense";
    if (intake->aliases.count == MAX_STACKS)
        return "more than 67 million distinct stacks";

    if (!prepare_slot(intake, sample.slot))
        return "a sample in a slot that is not free";
    uint32_t index = find_site(intake, &sample, bytes + sizeof sample);
    if (index == PROFILE_NONE)
        return "a stack with an unknown frame";

    struct block *block = &intake->blocks.items[sample.slot];
    *block = (struct block){sample.size,
                            0,
                            sample.time,
                            index,
                            (uint8_t)sample.widening,
                            sample.header.flags & SAMPLE_WEIGHTED,
                            true};
    if (is_sized) {
        block->weight = sample.size;
        memcpy(&block->size, bytes + frames_end, sizeof block->size);
    }
    const struct tally *weight = weight_of(block, heap->figures.interval);
    struct site *site = open_site(intake, index);
    tally_add(&site->live, weight);
    tally_add(&site->allocated, weight);
    site->sizes[size_bucket(block->size)] += weight->blocks;

    if (heap->figures.interval << sample.widening > heap->figures.widest_interval)
        heap->figures.widest_interval = heap->figures.interval << sample.widening;
    heap->allocated_bytes += weight->bytes;
    raise_heap(intake, heap, weight->bytes, sample.time);
    intake->samples++;
    return NULL;
}

const char *intake_free(struct intake *intake, const char *bytes, size_t size)
{
    struct record_free record;

    memcpy(&record, bytes, sizeof record);
    if (size != sizeof record || !is_live(intake, record.slot))
        return "the free of a block that is not live";

    struct block *block = &intake->blocks.items[record.slot];
    struct site *site = open_site(intake, block->site);
    const struct tally *weight = weight_of(block, site->heap->figures.interval);
    uint64_t lifetime = record.time > block->birth ? record.time - block->birth : 0;

    block->is_live = false;
    tally_remove(&site->live, weight);
    site->lifetimes[lifetime_bucket(lifetime)] += weight->blocks;
    site->heap->live_bytes -= weight->bytes;
    return NULL;
}

static void count_as_live(struct intake *intake, const struct block *block, bool is_added)
{
    struct site *site = open_site(intake, block->site);
    const struct tally *weight = weight_of(block, site->heap->figures.interval);

    (is_added ? tally_add : tally_remove)(&site->live, weight);
    site->heap->live_bytes += is_added ? weight->bytes : -weight->bytes;
}

const char *intake_trim(struct intake *intake, const char *bytes, size_t size)
{
    struct record_trim record;

    memcpy(&record, bytes, sizeof record);
    if (size != sizeof record || !is_live(intake, record.slot) ||
        (record.second_size && !prepare_slot(intake, record.second_slot)))
        return "a trim of a block that is not live";
    struct block *block = &intake->blocks.items[record.slot];
    if (record.size > block->size || record.second_size > block->size - record.size)
        return "a trim that makes a block larger";

    count_as_live(intake, block, false);
    block->size = record.size;
    count_as_live(intake, block, true);
    if (record.second_size) {
        struct block *second = &intake->blocks.items[record.second_slot];
        *second = *block;
        second->size = record.second_size;
        count_as_live(intake, second, true);
    }
    return NULL;
}

// The block counts under its new tag as if it had always had it.
const char *intake_retag(struct intake *intake, const char *bytes, size_t size)
{
    struct record_retag record;

    memcpy(&record, bytes, sizeof record);
    if (size != sizeof record || !is_live(intake, record.slot) || record.tag > intake->tag_count ||
        intake->sites.count == MAX_STACKS)
        return "a change of tag that makes no sense";

    struct block *block = &intake->blocks.items[record.slot];
    struct site *site = open_site(intake, block->site);
    const struct tally *weight = weight_of(block, site->heap->figures.interval);
    tally_remove(&site->live, weight);
    tally_remove(&site->allocated, weight);
    site->sizes[size_bucket(block->size)] -= weight->blocks;

    uint32_t index = find_tagged_site(intake, site->identity, record.tag);
    if (index == PROFILE_NONE)
        index = push_site(intake, site->identity, site->heap,
                          &(struct update_site){.tag = record.tag, .retagged_from = block->site});
    block->site = index;
    site = open_site(intake, index);
    tally_add(&site->live, weight);
    tally_add(&site->allocated, weight);
    site->sizes[size_bucket(block->size)] += weight->blocks;
    return NULL;
}
